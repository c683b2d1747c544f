"""Random encoders for efficient exploration (Seo et al. 2021)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Count
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.embedded import EmbeddedReward
from rlkit.xplore.reward.neighbors import kth, nearest


class RE3(EmbeddedReward):
    """log(1 + d), where d is the distance from the fixed, random φ(s′) to its k-th neighbour.

    Args:
        capacity: How many of the latest states, of all envs and episodes, are neighbours.
    """

    k: Count = 3
    capacity: Count = 4096

    def __post_init__(self) -> None:
        if self.capacity <= self.k:
            raise ConfigError(
                f"{type(self).__name__}'s capacity={self.capacity} cannot hold a state and its "
                f"k={self.k} neighbours. Raise capacity."
            )

    def setup(self, context: Context) -> None:
        super().setup(context)
        self._memory = np.zeros((0, self.latent_dim), np.float32)

    def from_distance(self, distance: np.ndarray) -> np.ndarray:
        return np.log1p(distance)

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        points = self.points(rows.next_obs)
        self._memory = np.concatenate([self._memory, points])[-self.capacity :]
        return self._score(points), np.zeros((len(rows), 0), np.float32)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        return self._score(self.points(rows.next_obs)) if len(self._memory) else np.zeros(len(rows))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"memory": self._memory}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._memory = np.array(state["memory"])

    def _score(self, points: np.ndarray) -> np.ndarray:
        """The nearest state is taken to be the point itself."""
        return self.from_distance(kth(nearest(points, self._memory, self.k + 1)))
