"""OpenAI's chat completions, which most servers speak."""

from typing import Any

from rlkit.language.remote.base import RemoteBackbone
from rlkit.language.remote.messages import Reply, Request, text_of
from rlkit.language.remote.wire import Wire


class ChatCompletions(Wire):
    package = "openai"

    @property
    def seed_field(self) -> str | None:
        return self.provider.seed_field

    def client(self, sdk: Any, **options: Any) -> Any:
        return sdk.AsyncOpenAI(**options)

    def fields(self, request: Request) -> dict[str, Any]:
        return {
            "messages": request.messages(),
            self.provider.length_field: request.max_tokens,
            "temperature": request.temperature,
            "stop": request.stops(),
            **({self.seed_field: request.seed} if self.seed_field else {}),
        }

    async def post(self, client: Any, model: str, fields: dict[str, Any]) -> Any:
        create = client.chat.completions.with_raw_response.create
        return await create(model=model, messages=fields.pop("messages"), extra_body=fields)

    def read(self, body: Any) -> Reply:
        usage = body["usage"]
        context, details = usage["prompt_tokens"], usage.get("prompt_tokens_details") or {}
        # Gemini bills its thinking as output, but counts it only in the total.
        unread = (usage.get("total_tokens") or 0) - context
        return Reply(
            text_of(body["choices"][0]["message"].get("content")),
            context=context,
            reused=details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            cache_written=details.get("cache_write_tokens") or 0,
            output=max(usage["completion_tokens"], unread),
        )


class OpenAIBackbone(RemoteBackbone):
    """A model behind OpenAI, Gemini, Mistral, DeepSeek, vLLM, SGLang or llama.cpp."""

    wire = ChatCompletions
