"""The episodic novelty of Never Give Up (Badia et al. 2020)."""

import numpy as np

from rlkit.common.module import Context
from rlkit.common.moments import RunningMoments
from rlkit.common.options import Count, NonNegative, Positive
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.dynamics import InverseDynamicsReward
from rlkit.xplore.reward.episodes import Visits
from rlkit.xplore.reward.neighbors import nearest


class PseudoCounts(InverseDynamicsReward):
    """1 / (√n + c), where n = Σ ε / (max(d² / mean d² − ξ, 0) + ε) is a soft count of visits.

    The sum is over the k nearest neighbours of φ(s′) in this episode, and the mean over all
    neighbours so far.

    Args:
        capacity: How many of an episode's latest states are neighbours.
        kernel_epsilon: ε.
        cluster_distance: ξ.
        count_floor: c.
        max_similarity: The bonus is 0 where √n + c is above this.
    """

    note_width = 1

    k: Count = 10
    capacity: Count = 1000
    kernel_epsilon: Positive = 1e-4
    cluster_distance: NonNegative = 0.008
    count_floor: Positive = 1e-3
    max_similarity: Positive = 8.0

    def setup(self, context: Context) -> None:
        super().setup(context)
        self._optimize(self.embedding, self.inverse)
        self.episodes = self.keep("episodes", _Nearest(context.num_envs, self.capacity, self.k))
        self._squares = self.keep("squares", RunningMoments())

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        notes = self._novelty(rows)
        return notes[:, 0], notes

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        return notes[:, 0]

    def _novelty(self, rows: Transitions) -> np.ndarray:
        """Adds the rows to their episodes, and returns their raw bonus as (N, 1)."""
        squares = self.episodes.visit(rows, self._points)
        relative = squares / self._running_mean(squares)[:, None]
        epsilon = self.kernel_epsilon
        counts = (epsilon / (np.maximum(relative - self.cluster_distance, 0) + epsilon)).sum(1)
        similarity = np.sqrt(counts) + self.count_floor
        novelty = np.where(similarity > self.max_similarity, 0, 1 / similarity)
        return novelty.astype(np.float32)[:, None]

    def _running_mean(self, squares: np.ndarray) -> np.ndarray:
        """Adds squared distances to their mean, and returns it as it stood after each row."""
        real, seen = np.isfinite(squares), self._squares
        total = seen.mean * seen.count + squares.sum(1, where=real).cumsum()
        mean = total / (seen.count + real.sum(1).cumsum())
        seen.update(squares[real])
        return np.maximum(mean, 1e-8)  # equal states differ by rounding errors


class _Nearest(Visits):
    def __init__(self, num_envs: int, capacity: int, k: int) -> None:
        super().__init__(num_envs, capacity)
        self.k = k

    def extend(self, env: int, states: np.ndarray) -> np.ndarray:
        known, remembered = self.append(env, states)
        return nearest(states, known, self.k, remembered)
