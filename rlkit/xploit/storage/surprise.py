"""Surprise scores, and the running statistics that put them on one scale."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay import Moments, ReplayKernels

_PLAN_RATE = 0.01  # per batch
_HORIZON = 10_000  # scores; how far back their mean and variance look
_NO_SCORES: Moments = (0, 0.0, 0.0)


class Surprise:
    """Turns plans or scores into masses, exp(z / temperature). A refused call leaves no trace."""

    def __init__(
        self, kernels: ReplayKernels, alpha: float, clip: float, temperature: float
    ) -> None:
        self._kernels, self._alpha, self._shape = kernels, alpha, (clip, temperature)
        self.plan: np.ndarray | None = None  # τ̄
        self.moments = _NO_SCORES

    def of_scores(self, scores: np.ndarray) -> np.ndarray:
        """Standardises with moments that take in `scores` first."""
        standardise = self._kernels.standardise
        masses, self.moments = standardise(scores, self.moments, _HORIZON, *self._shape)
        return masses

    def of_plans(self, plans: np.ndarray, rewards: np.ndarray, learn: bool = True) -> np.ndarray:
        """Scores by ‖τ − τ̄‖² + α|r|. If `learn`, τ̄ ← 0.99 τ̄ + 0.01 mean(τ), and the moments move.

        The first batch sets τ̄. So does one of another width, as after a swap of encoder.
        """
        kernels, plan, moments = self._kernels, self.plan, self.moments
        if plan is None or len(plan) != plans.shape[1]:
            plan, moments, learn = plans.mean(0, np.float64), _NO_SCORES, True
        scores, plan = kernels.surprise(plans, rewards, self._alpha, plan, _PLAN_RATE)
        try:
            masses, moments = kernels.standardise(scores, moments, _HORIZON * learn, *self._shape)
        except StorageError:
            raise StorageError(
                f"A plan's surprise is {scores.max()}, but must be finite as float32. Nothing was "
                "rescored. If training has diverged, lower the learning rate."
            ) from None
        if learn:
            self.plan, self.moments = plan, moments
        return masses

    def state_dict(self) -> dict[str, Any]:
        count, mean, variance = self.moments
        return {"plan": self.plan, "count": count, "mean": mean, "variance": variance}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        plan = None if state["plan"] is None else np.array(state["plan"], np.float64).ravel()
        count, mean, variance = int(state["count"]), float(state["mean"]), float(state["variance"])
        finite = math.isfinite(mean + variance) and (plan is None or np.isfinite(plan).all())
        if not finite or not 0 <= count < 2**62 or variance < 0:
            raise StorageError("its score statistics are out of range")
        self.plan, self.moments = plan, (count, mean, variance)
