"""The intrinsic curiosity module (Pathak et al. 2017)."""

import numpy as np
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.options import Fraction
from rlkit.common.transitions import Transitions
from rlkit.kernels.autograd import no_grad
from rlkit.kernels.gather import join
from rlkit.xplore.reward.dynamics import InverseDynamicsReward, half_square


class ICM(InverseDynamicsReward):
    """½‖f(φ(s), a) − φ(s′)‖²: the error of a forward model f.

    Args:
        forward_share: β in the loss (1 − β) × inverse + β × forward, where the forward loss is
            the bonus divided by `latent_dim`.
    """

    forward_share: Fraction = 0.2

    def setup(self, context: Context) -> None:
        super().setup(context)
        model = self._make_mlp(self.latent_dim + self.action_features.width, self.latent_dim)
        self.model = self.keep("model", model)
        self._optimize(self.embedding, self.inverse, self.model)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        here, there = self._embed(rows.obs), self._embed(rows.next_obs)
        with no_grad():
            return self._error(here, there, self._actions(rows)).numpy(force=True)

    def _loss(self, rows: Transitions) -> Tensor:
        step = *self._embed_both(rows), self._actions(rows)
        forward = self._error(*step).mean() / self.latent_dim
        return (1 - self.forward_share) * self._inverse_loss(*step) + self.forward_share * forward

    def _error(self, here: Tensor, there: Tensor, action: Tensor) -> Tensor:
        return half_square(self.model(join(here, action)) - there)
