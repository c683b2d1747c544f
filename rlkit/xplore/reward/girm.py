"""The generative intrinsic reward module (Yu et al. 2020)."""

import numpy as np
import torch
from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import to_tensor
from rlkit.common.options import Fraction, NonNegative
from rlkit.common.transitions import Transitions
from rlkit.kernels.autograd import no_grad
from rlkit.xplore.reward.dynamics import ActionGuess, half_square
from rlkit.xplore.reward.embedded import LearnedReward


class GIRM(LearnedReward):
    """½‖decoder(φ(s), a) − φ(s′)‖²: the error of a conditional VAE whose latent is the action.

    Its encoder gives a Gaussian z from the fixed, random φ(s) and φ(s′). The loss is the error of
    decoding φ(s′) from a sample of z, plus KL[z ‖ N(0, I)], plus z's loss as a guess of the action.

    Args:
        action_weight: The weight of that guess's loss.
        true_share: For the bonus, the decoder gets this much of the true action, and the rest from
            the encoder's mean.
    """

    action_weight: NonNegative = 100.0
    true_share: Fraction = 1.0

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.embedding.requires_grad_(False)
        state, action = self.latent_dim, self.action_features.width
        self.guess = ActionGuess(context.action)
        self.posterior = self.keep("posterior", self._make_mlp(2 * state, 2 * action))
        self.decoder = self.keep("decoder", self._make_mlp(state + action, state))
        self._optimize(self.posterior, self.decoder)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        here, there = self._embed(rows.obs), self._embed(rows.next_obs)
        with no_grad():
            guessed = self.guess.expected(self._gaussian(here, there)[0])
            action = guessed.lerp(self._actions(rows), self.true_share)
            return self._error(here, there, action).numpy(force=True)

    def _loss(self, rows: Transitions) -> Tensor:
        here, there = self._embed(rows.obs), self._embed(rows.next_obs)
        mean, log_std = self._gaussian(here, there)
        noise = self.rng.standard_normal(tuple(mean.shape), np.float32)
        z = mean + log_std.exp() * to_tensor(noise, self.context.device)
        kl = half_square(mean) + half_square(log_std.exp()) - (log_std + 0.5).sum(1)
        error = self._error(here, there, self.guess.expected(z))
        return (error + kl + self.action_weight * self.guess.loss(z, self._actions(rows))).mean()

    def _gaussian(self, here: Tensor, there: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_std = self.posterior(torch.cat([here, there], 1)).chunk(2, 1)
        return mean, log_std.clamp(-10, 10)

    def _error(self, here: Tensor, there: Tensor, action: Tensor) -> Tensor:
        return half_square(self.decoder(torch.cat([here, action], 1)) - there)
