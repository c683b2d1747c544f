"""The contract of a backbone. Its model or server is really called."""

from typing import Any

from rlkit.common.dialogue import Chat, Message
from rlkit.testing.compare import expect_same, snapshot
from rlkit.testing.contracts import networks, shared
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.subject import Subject

_TOKENS = 8


def shapes(subject: Subject) -> None:
    """`complete` gives a list with one str for each chat, for one chat and for several."""
    backbone = _make(subject)
    for chats in (_chats()[:1], _chats()):
        replies = backbone.complete(chats, max_tokens=_TOKENS)
        if not isinstance(replies, list) or list(map(type, replies)) != [str] * len(chats):
            raise BreachError(
                f"For {len(chats)} chats it gave {replies!r:.200}.",
                "It answers only one chat, or gives messages in place of their text.",
            )


def rows(subject: Subject) -> None:
    """At temperature 0, a chat gets the same reply alone as among others."""
    backbone = _make(subject)
    expect_same(
        {"reply": [backbone.complete([chat], max_tokens=_TOKENS)[0] for chat in _chats()]},
        {"reply": backbone.complete(_chats(), max_tokens=_TOKENS)},
        "With all the chats in one call",
        "The replies come in the order that they were finished, or padding is not masked.",
    )


def inputs(subject: Subject) -> None:
    """It leaves the chats as they were."""
    complete = _make(subject).complete
    networks.expect_untouched("complete", lambda x: complete(x, max_tokens=_TOKENS), chats=_chats())


def stops(subject: Subject) -> None:
    """A reply ends before the first `stop` text."""
    backbone = _make(subject)
    replies = backbone.complete(_chats(), max_tokens=_TOKENS)
    chat, whole = max(zip(_chats(), replies, strict=True), key=lambda pair: len(pair[1].strip()))
    if not (stop := whole.strip()[-2:].strip()):
        raise InapplicableError("its replies are empty")
    if stop in (reply := backbone.complete([chat], max_tokens=_TOKENS, stop=[stop])[0]):
        raise BreachError(
            f"With stop={[stop]} it gave {reply!r}.", "`stop` is ignored, or is not cut off."
        )


def usage(subject: Subject) -> None:
    """It records one request in `usage` for each chat, with the tokens that it read."""
    backbone, chats = _make(subject), _chats()
    backbone.complete(chats, max_tokens=_TOKENS)
    if backbone.usage.requests != len(chats) or not backbone.usage.context_tokens:
        raise BreachError(
            f"After {len(chats)} chats it has {backbone.usage}.",
            "Call `self.usage.record(...)` for each chat. Budgets and metrics count on it.",
        )


def determinism(subject: Subject) -> None:
    """The same `seeds` give the same replies, with no use of the global generators."""
    how = {"max_tokens": _TOKENS, "temperature": 1.0, "seeds": [3, 1, 2]}
    expect_repeatable(
        lambda: {"reply": _make(subject).complete(_chats(), **how)}, "a generator made from `seeds`"
    )


def state(subject: Subject) -> None:
    """From a checkpoint, a new one has the same usage and state."""
    (backbone := subject.module()).complete(_chats(), max_tokens=_TOKENS)
    saved, loaded = (
        snapshot({"usage": one.usage, "state_dict": one.state_dict()})
        for one in (backbone, shared.restored(subject, backbone))
    )
    expect_same(saved, loaded, "After loading", shared.LOST_STATE)


def plays(subject: Subject) -> None:
    """An agent plays an episode with it."""
    subject.agent().eval(1)


def _make(subject: Subject) -> Any:
    """Unbuilt, as a backbone works without an agent."""
    return subject.closing(subject.make())


def _chats() -> list[Chat]:
    brief = Message("system", "Answer in a few words.")
    return [
        [Message("user", "Name three colours, and say which of them is the warmest.")],
        [brief, Message("user", "What is two and two?")],
        [Message("user", "Hi"), Message("assistant", "Hello."), Message("user", "Count to five.")],
    ]


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, stops, usage, determinism, state]
CLAUSES += [plays]
