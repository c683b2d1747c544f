"""Finds the action in what a model wrote."""

import re
from collections.abc import Sequence

from rlkit.common.prose import clipped, to_bytes

_LABEL = re.compile(r"^[ \t>*#]*(?:action|answer)[ \t*]*:[ \t*]*", re.IGNORECASE | re.MULTILINE)
_INLINE = re.compile(r"\bAction:")
_THINKING = re.compile(r".*</think>", re.DOTALL)
_DECORATION = " \t\"'`*>.!"


def action_in(reply: str) -> str:
    """What follows the last line that starts "Action:" or "Answer:", or else the whole reply.

    A reasoning model's text up to `</think>` is left out. After a thought, "Action:" need not
    start a line.
    """
    action = _LABEL.split(_THINKING.sub("", reply, count=1))[-1].strip()
    return _INLINE.split(action)[-1].strip() if is_thought(action) else action


def is_thought(text: str) -> bool:
    """Whether it is reasoning, as is all of a reply that was cut off before its action."""
    return text.lstrip(" \t*").lower().startswith(("thought:", "<think>"))


def fitted(reply: str, max_bytes: int) -> str:
    """A reply that is no longer than that. It is the reasoning before the action that gives way."""
    if len(to_bytes(reply)) <= max_bytes:
        return reply
    action = action_in(reply)
    ending = f"\nAction: {action}"
    if action == reply.strip() or (room := max_bytes - len(to_bytes(ending))) < 0:
        return clipped(action, max_bytes)
    return clipped(reply[: reply.rindex(action)], room) + ending


def match_choice(action: str, choices: Sequence[str]) -> str | None:
    """The choice that is the action's first line, but for case, spacing, quotes and a full stop."""
    line = action.strip().partition("\n")[0].strip()
    if line in choices:
        return line
    return next((choice for choice in choices if _plain(choice) == _plain(line)), None)


def _plain(text: str) -> str:
    return " ".join(text.strip(_DECORATION).casefold().split())
