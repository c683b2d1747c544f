"""A request and its reply, in neither protocol's terms."""

from dataclasses import dataclass
from typing import Any

from rlkit.common.dialogue import Chat
from rlkit.language.stops import first_stop

_MOST_STOPS = 4  # OpenAI's limit, which is the lowest
# Bounds on the tokens that a chat template adds, such as a system message of its own.
_PER_CHAT, _PER_MESSAGE = 256, 16


@dataclass(frozen=True)
class Request:
    chat: Chat
    max_tokens: int
    temperature: float
    stop: tuple[str, ...]
    seed: int | None

    @property
    def most_context_tokens(self) -> int:
        """No token is shorter than a byte."""
        return _PER_CHAT + sum(_PER_MESSAGE + len(m["content"].encode()) for m in self.messages())

    def messages(self) -> list[dict[str, str]]:
        """Some servers refuse a blank message, and an agent's earlier reply can be one."""
        return [
            {"role": role, "content": text.encode(errors="replace").decode()}
            if text.strip()
            else {"role": role, "content": "..."}
            for role, text in self.chat
            if text.strip() or role != "system"
        ]

    def stops(self, *, blank: bool = True) -> list[str] | None:
        """Those that a server will take. `cut` applies the rest."""
        return [stop for stop in self.stop if blank or stop.strip()][:_MOST_STOPS] or None

    def cut(self, text: str) -> str:
        return text[: first_stop(text, self.stop)]


@dataclass(frozen=True)
class Reply:
    text: str
    context: int  # tokens, from the cache or not
    reused: int
    cache_written: int
    output: int

    def __post_init__(self) -> None:
        counts = (self.context, self.reused, self.cache_written, self.output)
        if not all(type(count) is int and 0 <= count < 2**31 for count in counts):
            raise ValueError("these are not counts of tokens")
        if self.reused + self.cache_written > self.context:
            raise ValueError("more tokens are cached than were read")


def text_of(content: Any) -> str:
    """The text of a message that is a string, a list of blocks or, as after a refusal, null."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(block["text"] for block in content if block["type"] == "text")
