"""Asks a model which of two episodes is better, in both orders."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from rlkit.common.dialogue import Chat, Message
from rlkit.common.errors import ConfigError
from rlkit.language.preferences.episodes import Pair, Played
from rlkit.plugin.specs import make_module
from rlkit.xploit.backbone import Backbone

#: 1 for the first episode, −1 for the second, 0 for neither, and None for an unparsable reply.
Verdict = int | None

_BRIEF = (
    "You will read two attempts by an agent, A and B. Decide which one did its task better. "
    "Reaching the goal matters most, and then taking fewer steps."
)
_QUESTION = "Which attempt is better? Answer with one letter, A or B."
_LETTER = re.compile(
    r"\W*(?i:(?:the\s+)?(?:answer|verdict|better\s+attempt)(?:\s+is)?\W+)?(?i:attempt\s+)?([AB])"
    r"(?:\W*$|[*\"']*\s*[.:)\n]|\W+(?:is|was|did)\s+better)"
)
_VERDICT_TOKENS = 8
_LEAST_MARGIN = 1e-3  # in log-odds; below it, rounding would decide
_GAP = "\n[...]\n"


def make_judge(given: Any, before: Any = None) -> Backbone | None:
    """None stands for the agent's own backbone, or for one that a checkpoint could not name.

    A dict changes the options of the judge `before`, or names another. One of the same class goes
    on from what that has spent.
    """
    if given is None or isinstance(given, Backbone):
        return given
    if not isinstance(given, str | Mapping):
        raise ConfigError(
            f"judge must be a backbone, its name, or a dict of a name and options, but got "
            f"{given!r:.80}."
        )
    if isinstance(given, Mapping) and given.keys() == {"kind", "name", "class"}:
        return None
    try:
        if isinstance(given, Mapping) and "name" not in given and isinstance(before, Backbone):
            made: Any = type(before)(**{**before.config, **given})
        else:
            made = make_module("backbone", given)
    except ConfigError as error:
        raise ConfigError(f"For the judge: {error}") from None
    if isinstance(given, Mapping) and type(made) is type(before):
        made.load_state_dict(before.state_dict())
    return made


def verdicts(judge: Backbone, pairs: Sequence[Pair], max_chars: int) -> list[Verdict]:
    """A local judge's log-odds are averaged over the orders. A remote one has to agree in both."""
    chats = [question(*order, max_chars) for pair in pairs for order in (pair, pair[::-1])]
    if judge.can_score:
        odds = _odds_of_a(judge, chats)
        margins = (odds[::2] - odds[1::2]) / 2
        return [int(np.sign(m)) if abs(m) > _LEAST_MARGIN else 0 for m in margins]
    said = [letter_in(reply) for reply in judge.complete(chats, max_tokens=_VERDICT_TOKENS)]
    return [
        (ahead == "A") - (behind == "A") if ahead and behind else None
        for ahead, behind in zip(said[::2], said[1::2], strict=True)
    ]


def question(a: Played, b: Played, max_chars: int) -> Chat:
    """`max_chars` bounds each task and each attempt, which lose their middles."""
    parts = []
    for name, played in (("A", a), ("B", b)):
        if name == "A" or a.task != b.task:
            parts.append(f"Task: {_clipped(played.task, max_chars)}")
        lines = (f"{'Agent' if n % 2 else 'World'}: {text}" for n, text in enumerate(played.texts))
        parts.append(f"Attempt {name}\n" + _clipped("\n".join(lines), max_chars))
    return [Message("system", _BRIEF), Message("user", "\n\n".join([*parts, _QUESTION]))]


def letter_in(reply: str) -> str | None:
    found = _LETTER.match(reply)
    return found[1] if found else None


@torch.no_grad()
def _odds_of_a(judge: Any, chats: Sequence[Chat]) -> np.ndarray:
    letters = [judge.tokens("A"), judge.tokens("B")]
    contexts = [judge.encode(chat, reserve=max(map(len, letters))).ids for chat in chats]
    return np.array([float(a - b) for a, b in judge.score(contexts, [letters] * len(chats))])


def _clipped(text: str, max_chars: int) -> str:
    kept = (max_chars - len(_GAP)) // 2
    return text if len(text) <= max_chars else text[:kept] + _GAP + text[-kept:]
