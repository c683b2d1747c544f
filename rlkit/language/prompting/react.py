"""ReAct (Yao et al. 2023)."""

import re
from itertools import pairwise

import numpy as np

from rlkit.agent import Slot
from rlkit.language.policies.choosing import seeds_from
from rlkit.language.prompting.base import PromptedAgent, PromptedPolicy
from rlkit.xploit.text import Cue, Reply

_RULES = (
    "On each turn, write one line that starts with 'Thought:' and says what to do next and why. "
    "Then write 'Action:' and your action."
)
_LABEL = re.compile(r"^[ \t>*#]*(thought|action|observation)[ \t*]*:", re.I | re.M)
_INLINE = re.compile(r"\bAction:")
_THOUGHT = re.compile(r"\s*(?:thought\s*:)?\s*(.*?)\s*(?:^\W*action\W*:|\Z)", re.I | re.S | re.M)


class ReActPolicy(PromptedPolicy):
    """Writes a thought and then an action. Both stay in the history.

    Args:
        examples: Episodes to imitate, as text. They follow the task in the system message.
    """

    def __init__(self, examples: str = "") -> None:
        super().__init__()
        self.rules = f"{_RULES}\n\n{examples}".strip()

    def reply(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        chats = [self.chat(now, rules=self.rules) for now in cue.seen]
        written = self.backbone.complete(
            chats,
            max_tokens=cue.max_tokens,
            temperature=0.0 if noise is None else cue.temperature,
            stop=["\nObservation:"],
            seeds=seeds_from(noise, len(chats)),
        )
        texts = list(map(first_turn, written))
        if rows := [row for row, now in enumerate(cue.seen) if now.choices and self.can_score]:
            thoughts = [thought_in(texts[row]) for row in rows]
            actions = self.likeliest_actions(cue.take(rows), [chats[row] for row in rows], thoughts)
            for row, thought, action in zip(rows, thoughts, actions, strict=True):
                texts[row] = f"Thought: {thought}\nAction: {action}"
        return list(map(Reply, texts))


class ReAct(PromptedAgent):
    """Reasons and acts in turn."""

    slots = PromptedAgent.slots | {"policy": Slot(ReActPolicy)}


def first_turn(reply: str) -> str:
    """Without any later turns that the model went on to imagine."""
    head, mark, rest = reply.rpartition("</think>")  # what is before it only drafts an action
    ends = [
        len(head + mark) + after.start()
        for at, after in pairwise(_LABEL.finditer(rest))
        if at[1].lower() == "action" or _INLINE.search(rest, at.end(), after.start())
    ]
    return reply[: ends[0]].rstrip() if ends else reply


def thought_in(reply: str) -> str:
    """What comes before the first line that starts "Action:", without its own label."""
    found = _THOUGHT.match(reply)
    return found[1] if found else ""
