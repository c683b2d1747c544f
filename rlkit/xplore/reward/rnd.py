"""Random network distillation (Burda et al. 2018)."""

import numpy as np
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.xplore.reward.embedded import LearnedReward
from rlkit.xplore.reward.observations import Standardize


class RND(LearnedReward):
    """The mean of (g(s′) − φ(s′))²: the error of a predictor g of the fixed, random φ."""

    standardize: Standardize = "all"

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.embedding.requires_grad_(False)
        self.predictor = self._make_embedding("predictor")
        self._optimize(self.predictor)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        error = self._embed(rows.next_obs, self.predictor) - self._embed(rows.next_obs)
        return error.square().mean(1).numpy(force=True)

    def _loss(self, rows: Transitions) -> Tensor:
        guess = self.predictor(self.observations(rows.next_obs))
        return (guess - self._embed(rows.next_obs)).square().mean()
