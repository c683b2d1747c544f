"""What a language agent observes, and the chat that a model is shown of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from rlkit.common.codec import Codec
from rlkit.common.internal import internal
from rlkit.common.prose import Prose, to_text

__all__ = ["Chat", "Message", "Situation"]

#: Parts the texts of `obs["history"]`. It is ASCII's record separator.
SEPARATOR = "\x1e"
TEXTS = ("task", "history", "observation", "choices")
_SHORTEST = 32  # characters, below which a message is not cut
_GAP = " [...] "


class Message(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


#: At most one system message, and then the user and the assistant in turn, ending with the user.
Chat = Sequence[Message]


@dataclass(frozen=True)
class Situation:
    """One observation of a text task. Without `choices`, the agent writes its own action."""

    task: str
    turns: tuple[tuple[str, str], ...]  # each earlier observation, and the agent's reply to it
    observation: str
    choices: tuple[str, ...] = ()
    invalid: bool = False  # whether the latest reply was not understood

    @internal
    def to_obs(self) -> dict[str, Any]:
        return {
            "task": self.task,
            "history": SEPARATOR.join(text for turn in self.turns for text in turn),
            "observation": self.observation,
            "choices": "\n".join(self.choices),
            "invalid": np.int64(self.invalid),
        }

    def chat(self, *, list_choices: bool = False) -> list[Message]:
        """`list_choices` is for a model that has to write one of them out."""
        chat = [Message("system", self.task)]
        for observation, reply in self.turns:
            chat += [Message("user", observation), Message("assistant", reply)]
        listed = ["Admissible actions:", *self.choices] if list_choices and self.choices else []
        return [*chat, Message("user", "\n".join([self.observation, *listed]))]


def situations(obs: Mapping[str, Any]) -> list[Situation]:
    """A batch of encoded observations, as arrays or tensors, read back."""
    columns = [obs[key] for key in (*TEXTS, "invalid")]
    *texts, invalid = (c if isinstance(c, np.ndarray) else c.cpu().numpy() for c in columns)
    return [
        situation(*(to_text(row.tobytes()) for row in rows), invalid=bool(flag))
        for *rows, flag in zip(*texts, invalid, strict=True)
    ]


def situation(*texts: str, invalid: bool = False) -> Situation:
    """From an observation's `TEXTS`."""
    task, history, observation, choices = texts
    past = history.split(SEPARATOR)
    turns = tuple(zip(past[::2], past[1::2], strict=False))
    return Situation(task, turns, observation, tuple(filter(None, choices.split("\n"))), invalid)


def dialogue_space(*, task: int, history: int, observation: int, choices: int) -> spaces.Dict:
    """The observation space of a text task, from the most bytes of each part."""
    sizes = zip(TEXTS, (task, history, observation, choices), strict=True)
    return spaces.Dict([*((key, Prose(n)) for key, n in sizes), ("invalid", spaces.Discrete(2))])


def is_dialogue(obs: Codec) -> bool:
    kinds = {leaf.path: leaf.kind for leaf in obs.leaves}
    return kinds == {**{(key,): "Prose" for key in TEXTS}, ("invalid",): "Discrete"}


def shortened(chat: Chat) -> list[Message] | None:
    """One step of the rule for a chat that is too long for a model, or None if none is left.

    The oldest turns go first, a quarter to a half of them, so that the rest stay cached a while.
    With no turns left, the longest message loses the middle quarter of its text.
    """
    head = list(chat[:1]) if chat[0].role == "system" else []
    if turns := (len(chat) - len(head)) // 2:
        # Whole blocks of a power of two, so that the next turn drops the same ones.
        dropped = 1 << max(turns.bit_length() - 2, 0)
        return [*head, *chat[len(head) + 2 * dropped :]]
    longest = max(range(len(chat)), key=lambda index: len(chat[index].content))
    role, text = chat[longest]
    if len(text) <= _SHORTEST:
        return None
    kept = len(text) * 3 // 8
    cut = Message(role, text[:kept] + _GAP + text[-kept:])
    return [cut if index == longest else message for index, message in enumerate(chat)]
