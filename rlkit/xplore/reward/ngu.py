"""The bonus of Never Give Up (Badia et al. 2020)."""

from typing import Annotated

import numpy as np

from rlkit.common.module import Context
from rlkit.common.options import Range
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.observations import Standardize
from rlkit.xplore.reward.pseudo_counts import PseudoCounts
from rlkit.xplore.reward.rnd import RND

_SHARED = ("encoder", "latent_dim", "hidden", "standardize", "lr", "batch_size")


class NGU(PseudoCounts):
    """PseudoCounts' bonus × clip(1 + z, 1, L), where z is RND's error, standardised.

    Args:
        max_boost: L.
    """

    standardize: Standardize = "all"
    max_boost: Annotated[float, Range(1)] = 5.0

    def setup(self, context: Context) -> None:
        super().setup(context)
        shared = {name: getattr(self, name) for name in _SHARED}
        self.lifelong = self.keep("lifelong", RND(weight=1, normalize="standard", **shared))

    def record(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        notes = self._novelty(rows)
        return self._boost(notes, self.lifelong.watch(rows)[0]), notes

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        return self._boost(notes, self.lifelong.bonus(rows, notes[:, :0]))

    def learn(self, rows: Transitions) -> None:
        super().learn(rows)
        self.lifelong.learn(rows)

    def _boost(self, notes: np.ndarray, surprise: np.ndarray) -> np.ndarray:
        return notes[:, 0] * (1 + surprise).clip(1, self.max_boost)
