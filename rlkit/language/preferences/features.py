"""What a reward model sees of a turn. Nothing here learns, so each turn is read only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch.nn.functional import layer_norm

from rlkit.common.dialogue import Situation
from rlkit.common.errors import ConfigError
from rlkit.language.local import LocalBackbone
from rlkit.language.words import word_numbers
from rlkit.xploit.backbone import Backbone

_BUCKETS = 509  # a prime, so that two words' order changes their bucket
_AT_ONCE = 16  # turns, each of which holds a state for every token


class Turn(NamedTuple):
    seen: Situation
    reply: str


@dataclass(frozen=True)
class WordFeatures:
    """Which words, and pairs of words, the task, the observation and the reply have."""

    width = 3 * _BUCKETS
    weights = None

    def __call__(self, turns: Sequence[Turn]) -> np.ndarray:
        bags = [[_bag(seen.task), _bag(seen.observation), _bag(reply)] for seen, reply in turns]
        return np.array(bags, np.float32).reshape(len(turns), self.width)


@dataclass(frozen=True)
class StateFeatures:
    """The backbone's mean state over the task, over the observation and over the reply."""

    backbone: LocalBackbone

    @property
    def width(self) -> int:
        return 3 * self.backbone.width

    @property
    def weights(self) -> object:
        """What the features depend on, which a backbone's other options leave as it is."""
        return self.backbone.weights

    def __call__(self, turns: Sequence[Turn]) -> np.ndarray:
        backbone, means = self.backbone, []
        with backbone.unserved(), torch.no_grad():
            for start in range(0, len(turns), _AT_ONCE):
                ids, spans = zip(*map(self._encode, turns[start : start + _AT_ONCE]), strict=True)
                for states, own in zip(backbone.states(ids), spans, strict=True):
                    means += [layer_norm(states[a:b], [backbone.width]).mean(0) for a, b in own]
        return torch.stack(means).reshape(len(turns), self.width).cpu().numpy()

    def _encode(self, turn: Turn) -> tuple[np.ndarray, list[tuple[int, int]]]:
        """Each span has the token after its text, which an empty one has too."""
        backbone = self.backbone
        reply = [*backbone.tokens(turn.reply), backbone.end_token][-(backbone.max_context // 2) :]
        ids, spans = backbone.encode(turn.seen.chat(), reserve=len(reply))
        read = [(start, end + 1) for start, end in (spans[0], spans[-1])]
        return np.append(ids, reply), [*read, (len(ids), len(ids) + len(reply))]


Features = WordFeatures | StateFeatures


def features_for(kind: Literal["backbone", "words"] | None, backbone: Backbone) -> Features:
    if isinstance(backbone, LocalBackbone) and kind != "words":
        return StateFeatures(backbone)
    if kind == "backbone":
        raise ConfigError(
            f"reward_features='backbone' reads a model's hidden states, which "
            f"{type(backbone).__name__} does not give. Use 'words'."
        )
    return WordFeatures()


def _bag(text: str) -> np.ndarray:
    """With a mean square of 1, as a normalised state has."""
    words = word_numbers(text).tolist()
    bag = np.zeros(_BUCKETS)
    bag[[n % _BUCKETS for n in (*words, *(31 * a + b + 1 for a, b in pairwise(words)))]] = 1
    return bag / np.sqrt(bag.mean() or 1)
