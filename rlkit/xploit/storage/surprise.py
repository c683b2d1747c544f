"""Surprise scores, and the running statistics that put them on one scale."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rlkit.common.errors import StorageError

_PLAN_DECAY = 0.99  # per batch
_HORIZON = 10_000  # scores; how far back their mean and variance look


@dataclass(frozen=True)
class Surprise:
    """The running mean plan τ̄, and the running moments of the scores.

    Each method returns new statistics beside its result, so a refused update leaves no trace.
    """

    plan: np.ndarray | None = None
    count: int = 0
    mean: float = 0.0
    variance: float = 0.0

    def score(
        self, plans: np.ndarray, rewards: np.ndarray, alpha: float
    ) -> tuple[np.ndarray, Self]:
        """‖τ − τ̄‖² + α|r| for each row, and then τ̄ ← 0.99 τ̄ + 0.01 mean(τ).

        The first batch sets τ̄. So does one of another width, as after a swap of encoder.
        """
        plans = plans.astype(np.float64)
        centre = np.einsum("ij->j", plans) / len(plans)
        if self.plan is None or self.plan.shape != centre.shape:
            return type(self)(centre).score(plans, rewards, alpha)
        plans -= self.plan
        scores = np.einsum("ij,ij->i", plans, plans) + alpha * np.abs(rewards, dtype=np.float64)
        plan = _PLAN_DECAY * self.plan + (1 - _PLAN_DECAY) * centre
        return scores, type(self)(plan, self.count, self.mean, self.variance)

    def standardise(self, scores: np.ndarray) -> tuple[np.ndarray, Self]:
        """(score − mean) / deviation, with moments that take in `scores` first."""
        rows, count = len(scores), min(self.count, _HORIZON) + len(scores)
        rate = rows / count
        mean = self.mean + rate * (float(scores.sum()) / rows - self.mean)
        centred = scores - mean
        earlier = self.variance + (self.mean - mean) ** 2
        variance = (1 - rate) * earlier + rate * float(centred.dot(centred)) / rows
        # Scores that differ only by rounding must not be spread over the whole range.
        deviation = max(math.sqrt(variance), 1e-6 * abs(mean), 1e-30)
        return centred / deviation, type(self)(self.plan, count, mean, variance)

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        plan = None if state["plan"] is None else np.array(state["plan"], np.float64)
        count, mean, variance = int(state["count"]), float(state["mean"]), float(state["variance"])
        finite = math.isfinite(mean + variance) and (plan is None or np.isfinite(plan).all())
        if not finite or count < 0 or variance < 0:
            raise StorageError("its score statistics are out of range")
        return cls(plan, count, mean, variance)
