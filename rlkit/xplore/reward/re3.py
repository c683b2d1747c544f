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

_SAME = 1e-9  # a squared distance that is only rounding


class RE3(EmbeddedReward):
    """log(1 + d), where d is the distance from the fixed, random φ(s′) to its k-th neighbour.

    Args:
        capacity: How many states are neighbours. They are an even sample of all that were seen, so
            that a replayed row's age does not make it look new.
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
        self.embedding.requires_grad_(False)
        self._memory, self._seen = np.zeros((0, self.latent_dim), np.float32), 0

    def _from_distance(self, distance: np.ndarray) -> np.ndarray:
        return np.log1p(distance)

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        points = self._points(rows.next_obs)
        self._remember(points)
        return self._score(points), np.zeros((len(rows), 0), np.float32)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        if not len(self._memory):
            return np.zeros(len(rows))
        return self._score(self._points(rows.next_obs))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"memory": self._memory.copy(), "seen": self._seen}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._memory, self._seen = np.array(state["memory"]), int(state["seen"])

    def _remember(self, points: np.ndarray) -> None:
        """Reservoir sampling: once it is full, the n-th state gets in with chance capacity / n."""
        if room := self.capacity - len(self._memory):
            self._memory = np.concatenate([self._memory, points[:room]])
        numbers = self._seen + 1 + np.arange(len(points))[room:]
        place = (self.rng.random(len(numbers)) * numbers).astype(int)
        self._memory[place[place < self.capacity]] = points[room:][place < self.capacity]
        self._seen += len(points)

    def _score(self, points: np.ndarray) -> np.ndarray:
        """A neighbour at no distance is taken to be the point itself."""
        squares = nearest(points, self._memory, self.k + 1)
        others = np.where(squares[:, :1] < _SAME, squares[:, 1:], squares[:, :-1])
        return self._from_distance(kth(others))
