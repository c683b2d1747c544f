"""A weighted sum of intrinsic rewards."""

from dataclasses import field
from typing import Any

import numpy as np

from rlkit.common.module import Context
from rlkit.common.options import Scheduled
from rlkit.common.transitions import Transitions
from rlkit.plugin.specs import make_members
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
        self._given = make_members("Mixture", IntrinsicReward, self.members)
        self.rewards = [member.fresh() for member in self._given]

    def setup(self, context: Context) -> None:
        self.rewards = [self.keep(str(i), m.fresh()) for i, m in enumerate(self._given)]
        for given, own in zip(self._given, self.rewards, strict=True):
            if given.built:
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
