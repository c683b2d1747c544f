"""A weighted sum of intrinsic rewards."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Scheduled
from rlkit.common.transitions import Transitions
from rlkit.plugin.specs import make_module
from rlkit.xplore.reward.base import IntrinsicReward, Normalization


class Mixture(IntrinsicReward):
    """The sum of its members' bonuses, each normalised and weighted as that member says.

    Args:
        members: Rewards, their names, or dicts such as {"name": "rnd", "weight": 0.02}. The
            mixture builds its own, in `rewards`. Those of built ones start with their weights.
    """

    members: tuple[Any, ...] = field(default=("e3b", "rnd"), kw_only=False)
    weight: Scheduled = 1.0
    normalize: Normalization = "none"

    def __post_init__(self) -> None:
        if not self.members:
            raise ConfigError("Mixture has no members. Give some, such as ['e3b', 'rnd'].")
        self.rewards = [_unbuilt(member) for member in self.members]

    def setup(self, context: Context) -> None:
        self.rewards = [self.keep(str(i), _unbuilt(m)) for i, m in enumerate(self.members)]
        for given, own in zip(self.members, self.rewards, strict=True):
            if isinstance(given, IntrinsicReward) and given.built:
                given.check_spaces(context)
                own.load_learned(given.learned())
        self._edges = np.cumsum([reward.note_width for reward in self.rewards])
        self.note_width = int(self._edges[-1])

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        bonuses, notes = zip(*(reward.watch(rows) for reward in self.rewards), strict=True)
        return np.sum(bonuses, 0), np.concatenate(notes, 1)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        pairs = zip(self.rewards, np.split(notes, self._edges[:-1], 1), strict=True)
        return np.sum([reward.bonus(rows, own) for reward, own in pairs], 0)

    def learn(self, rows: Transitions) -> None:
        for reward in self.rewards:
            reward.learn(rows)

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {
            f"{index}_{type(reward).__name__.lower()}_{name}": value
            for index, reward in enumerate(self.rewards)
            for name, value in reward.metrics().items()
        }

    def close(self) -> None:
        for reward in self.rewards:
            reward.close()


def _unbuilt(member: Any) -> IntrinsicReward:
    made = make_module("reward", member) if isinstance(member, str | Mapping) else member
    if not isinstance(made, IntrinsicReward):
        raise ConfigError(
            f"A member of a Mixture must be a reward, its name or a dict with a name and options, "
            f"but got {member!r}."
        )
    return made.fresh()
