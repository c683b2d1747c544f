"""The noise that training explores with, step after step."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.xplore.distribution.base import Distribution


class NoiseStream:
    """Draws for the envs that are about to act, and keeps what a persistent noise remembers."""

    def __init__(self, distribution: Distribution, num_envs: int) -> None:
        self._distribution, self._persistent = distribution, distribution.persistent
        width = sum(g.width for g in distribution.noise_columns) if self._persistent else 0
        self._noise = np.zeros((num_envs, width), np.float32)
        self._age = np.zeros(num_envs, np.int64)

    def draw(self, first: np.ndarray, env: np.ndarray | None) -> np.ndarray:
        """Noise for the envs of `env`, or for all. `first` marks those that start an episode."""
        distribution = self._distribution
        if not self._persistent:
            return distribution.noise(distribution.rng, len(first))
        rows = np.arange(len(first)) if env is None else env
        age = self._age[rows] * ~first
        noise = distribution.next_noise(self._noise[rows], age)
        self._noise[rows], self._age[rows] = noise, age + 1
        return noise

    def state_dict(self) -> dict[str, Any] | None:
        return {"noise": self._noise, "age": self._age} if self._persistent else None

    def load_state_dict(self, state: Mapping[str, Any] | None) -> None:
        if state is not None:
            self._noise[...], self._age[...] = state["noise"], state["age"]
