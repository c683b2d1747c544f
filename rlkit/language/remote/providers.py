"""Where the hosted services differ from a server that the user runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Provider:
    key_env: str | None = None  # the variable that goes to it without the user's leave
    length_field: str = "max_tokens"
    seed_field: str | None = "seed"
    account_headers: tuple[str, ...] = ()  # that its client fills in from the environment


PROVIDERS = {
    "https://api.anthropic.com": Provider("ANTHROPIC_API_KEY", seed_field=None),
    "https://api.deepseek.com": Provider("DEEPSEEK_API_KEY", seed_field=None),
    "https://api.mistral.ai": Provider("MISTRAL_API_KEY", seed_field="random_seed"),
    "https://api.openai.com": Provider(
        "OPENAI_API_KEY",
        length_field="max_completion_tokens",
        account_headers=("openai-organization", "openai-project"),
    ),
    "https://generativelanguage.googleapis.com": Provider("GEMINI_API_KEY", seed_field=None),
}
