"""Rewarding episodic visitation discrepancy (Yuan et al. 2022)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.module import Context
from rlkit.common.options import Count
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.embedded import EmbeddedReward
from rlkit.xplore.reward.episodes import Visits
from rlkit.xplore.reward.neighbors import Order, kth, nearest

_EPSILON = 1e-4


class REVD(EmbeddedReward):
    """tanh(μ₁) × (ν_k / (μ_k + ε))^(1 − α), from the fixed, random φ(s′).

    μ_k is its distance to the k-th neighbour in this episode so far, and ν_k in the env's last
    episode. tanh(μ₁) takes the bonus from an agent that stays where it has been.

    Args:
        capacity: How many of an episode's latest states are neighbours.
    """

    note_width = 1

    k: Count = 3
    alpha: Order = 0.5
    capacity: Count = 1000

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.embedding.requires_grad_(False)
        self.episodes = self.keep("episodes", _TwoEpisodes(context.num_envs, self.capacity, self.k))

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        closest, own, last = self.episodes.visit(rows, self._points).T
        raw = (np.tanh(closest) * (last / (own + _EPSILON)) ** (1 - self.alpha)).astype(np.float32)
        return raw, raw[:, None]

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        return notes[:, 0]


class _TwoEpisodes(Visits):
    """Scores a state with μ₁, μ_k and ν_k. The first episode is held against its own start."""

    def __init__(self, num_envs: int, capacity: int, k: int) -> None:
        super().__init__(num_envs, capacity)
        self.k, self._last = k, list(self.kept)

    def begin(self, env: int, start: np.ndarray) -> None:
        self._last[env] = self.kept[env] if len(self.kept[env]) else start.copy()
        super().begin(env, start)

    def extend(self, env: int, states: np.ndarray) -> np.ndarray:
        known, remembered = self.append(env, states)
        own = nearest(states, known, self.k, remembered)
        last = nearest(states, self._last[env], self.k)
        return np.stack([np.sqrt(own[:, 0]), kth(own), kth(last)], 1)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"last": list(self._last)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if len(state["last"]) == len(self._last):
            self._last = [np.array(last) for last in state["last"]]
