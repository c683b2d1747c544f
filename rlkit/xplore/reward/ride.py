"""Rewarding impact-driven exploration (Raileanu and Rocktäschel 2020)."""

import hashlib

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.module import Context
from rlkit.common.options import Count
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.episodes import Visits
from rlkit.xplore.reward.icm import ICM


class RIDE(ICM):
    """‖φ(s′) − φ(s)‖ / √N(s′), where N counts this episode's visits. φ learns as ICM's does.

    Args:
        capacity: How many of an episode's latest observations are counted.
    """

    note_width = 1

    capacity: Count = 1000

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.counts = self.keep("counts", _Counts(context.num_envs, self.capacity))

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        notes = self.counts.visit(rows, _fingerprints).astype(np.float32)[:, None] ** -0.5
        return self.measure(rows, notes), notes

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        impact = np.linalg.norm(self._points(rows.next_obs) - self._points(rows.obs), axis=1)
        return impact * notes[:, 0]


class _Counts(Visits):
    def extend(self, env: int, states: np.ndarray) -> np.ndarray:
        known, remembered = self.append(env, states)
        return 1 + ((states == known.T) & remembered).sum(1)


def _fingerprints(obs: Leaves) -> np.ndarray:
    """One number (N, 1) that is the same for equal observations."""
    rows = (b"".join(leaf[row].tobytes() for leaf in obs) for row in range(len(obs[0])))
    digests = b"".join(hashlib.sha256(row).digest()[:8] for row in rows)
    return np.frombuffer(digests, np.int64)[:, None]
