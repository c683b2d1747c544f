"""What every language model is to an agent, wherever it runs."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from typing import Any

from rlkit.common.dialogue import Chat
from rlkit.common.module import Module
from rlkit.kernels import effective_bandwidth_cost

__all__ = ["Backbone", "Usage"]


@dataclass
class Usage:
    """Totals over a backbone's requests."""

    requests: int = 0
    context_tokens: int = 0  # read, from the cache or not
    reused_tokens: int = 0  # of those, the ones that came from a cache
    output_tokens: int = 0  # written or scored
    computed_tokens: int = 0  # that went through the model
    cost: float = 0.0  # in the unit of the user's prices
    bandwidth: float = 0.0  # Σ b(t) − b(t′)
    truncations: int = 0  # chats that were shortened to fit
    unusable_proposals: int = 0  # replies that a chooser asked for, and the task would not take

    def record(
        self, context: int, reused: int, output: int, computed: int | None = None, cost: float = 0.0
    ) -> None:
        """Adds one request. By default, all that was not reused was computed."""
        self.requests += 1
        self.context_tokens += context
        self.reused_tokens += reused
        self.output_tokens += output
        self.computed_tokens += context - reused + output if computed is None else computed
        self.cost += cost
        self.bandwidth += float(effective_bandwidth_cost(context + output, reused))

    @staticmethod
    def from_state_dict(state: Mapping[str, Any]) -> "Usage":
        return Usage(**{name: type(getattr(Usage, name))(total) for name, total in state.items()})

    @property
    def served_tokens(self) -> int:
        return self.context_tokens + self.output_tokens

    @property
    def kv_reuse(self) -> float:
        return self.reused_tokens / max(self.context_tokens, 1)

    def __add__(self, more: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(more), strict=True)))

    def __sub__(self, earlier: "Usage") -> "Usage":
        return Usage(*(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True)))


class Backbone(Module):
    """A language model. It works without being built, and its weights are in no checkpoint.

    A subclass gives `complete`, and records each request in `usage`. Making one loads nothing and
    calls no server.
    """

    kind = "backbone"
    for_text = True

    def __init__(self) -> None:
        self.usage = Usage()

    def complete(
        self,
        chats: Sequence[Chat],
        *,
        max_tokens: int,
        temperature: float = 0.0,
        stop: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
    ) -> list[str]:
        """The assistant's reply to each chat, all worked on at once, up to any `stop` text.

        For several samples, repeat a chat with other `seeds`. One that is too long for the model
        is cut by `rlkit.common.dialogue.shortened` until it fits.
        """
        raise NotImplementedError

    @property
    def exact(self) -> bool:
        """Whether stored log-probabilities are those that the learner would find."""
        return True

    @property
    def can_score(self) -> bool:
        """Whether it gives the log-probabilities of replies, as a whole local model does."""
        return False

    @property
    def weights(self) -> object:
        """What networks that were trained on it depend on. None if it gives nothing but text."""
        return None

    def suits(self) -> dict[str, str]:
        """By slot, the names of the modules that an agent with this backbone starts with."""
        return {"encoder": "words", "policy": "chooser", "distribution": "text"}

    def follow(self, scheduler: Any) -> None:
        """Told of the agent's scheduler, or None, in case it has a queue of its own to order."""

    @contextmanager
    def unserved(self) -> Iterator[None]:
        """Encloses a learner's passes, which count as computed tokens but not as served ones."""
        yield

    def state_dict(self) -> dict[str, Any]:
        return {"usage": asdict(self.usage)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self.usage).update(asdict(Usage.from_state_dict(state["usage"])))
