"""Prioritized experience replay (Schaul et al., 2016), in its proportional form."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from torch import Tensor

from rlkit.common.errors import StorageError
from rlkit.common.options import Count, Fraction, Range, ScheduledFraction
from rlkit.common.transitions import Transitions
from rlkit.kernels.replay import load_masses, save_masses
from rlkit.xploit.storage.base import PlanFinder
from rlkit.xploit.storage.intake import check_range, check_update
from rlkit.xploit.storage.ring_replay import DEFAULT_BETA, Capacity, RingReplay


class PrioritizedReplay(RingReplay):
    """Samples row i with P(i) ∝ max(priority, ε)^α, and weighs it by (min P / P(i))^β.

    A new row has the highest priority given so far, or 1 if that is higher. An agent gives absolute
    TD errors as priorities.

    Args:
        capacity: Rows over all envs. It takes memory only as it fills.
        alpha: How much priorities count: 0 is uniform.
        beta: How much of the bias the weights undo. A number or a schedule.
        eps: The least priority, so that every row can be drawn.
        n_step, gamma, frame_stack: As for `UniformReplay`.
    """

    _highest: float  # of the priorities given so far

    def __init__(
        self,
        capacity: Capacity = 1_000_000,
        *,
        alpha: Fraction = 0.6,
        beta: ScheduledFraction = DEFAULT_BETA,
        eps: Annotated[float, Range(1e-30, 1)] = 1e-6,
        n_step: Count | None = None,
        gamma: Fraction | None = None,
        frame_stack: Count | None = None,
    ) -> None:
        self.capacity, self.alpha, self.beta, self.eps = capacity, alpha, beta, eps

    def update(self, index: Any, priority: Any) -> None:
        """Sets the priorities of the rows that a batch's `index` names.

        Rows overwritten since are skipped, and a row named twice takes its last priority. A call
        that is refused changes nothing.
        """
        serials, priority = check_update(index, priority)
        if not len(serials):
            return
        highest = check_range(priority, low=0)
        with self._lock:
            self._tree.update(serials, np.maximum(priority, self.eps) ** self.alpha)
            self._highest = max(self._highest, highest)

    def rescore(self, index: np.ndarray, error: Tensor | np.ndarray, plans: PlanFinder) -> None:
        self.update(index, error)

    def metrics(self) -> dict[str, float]:
        with self._lock:
            effective = self._tree.total() ** 2 / self._tree.squares() if len(self) else 0.0
            figures = {"effective_sample_size": effective, "beta": self._now(self.beta)}
            return super().metrics() | figures

    def _allocate(self) -> None:
        super()._allocate()
        self._tree = self._kernels.sum_tree(self.capacity)
        self._highest = 1.0

    def _append(self, rows: Transitions) -> None:
        try:
            super()._append(rows)
        finally:  # however many went in
            self._tree.append(self._ring.added - self._tree.added, self._highest**self.alpha)

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        serials, probability = self._tree.draw(self.rng.random(count))
        least = self._tree.least() / self._tree.total()
        return serials, ((least / probability) ** self._now(self.beta)).astype(np.float32)

    def _save(self) -> dict[str, Any]:
        return super()._save() | {"masses": save_masses(self._tree), "highest": self._highest}

    def _load(self, state: Mapping[str, Any]) -> None:
        super()._load(state)
        self._tree = self._kernels.sum_tree(self.capacity, self._ring.added - len(self))
        load_masses(self._tree, state["masses"], len(self))
        self._highest = float(state["highest"])
        if not 1 <= self._highest < math.inf:
            raise StorageError(f"its highest priority is {self._highest}")
