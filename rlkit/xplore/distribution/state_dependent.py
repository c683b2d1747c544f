"""Generalised state-dependent exploration (Raffin, Kober and Stulp 2021)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.noise import Noise
from rlkit.common.options import Count
from rlkit.kernels.distributions import gaussian_entropy, gaussian_log_density, squash
from rlkit.kernels.mlp import Mlp
from rlkit.xplore.distribution.base import Distribution, Stochastic
from rlkit.xplore.distribution.continuous import SquashedNormal, gaussian_kl

_LEAST_VARIANCE = 1e-6


class _Linear(Distribution):
    """a = (W + σ ⊙ ε) z, for the actor's last hidden layer z and a noise matrix ε.

    In training, each env keeps its ε for `resample_every` steps or to the end of its episode.
    """

    persistent = reads_hidden = True

    def setup(self, context: Context) -> None:
        self.require("Box", nested=True)
        self.head_dim = (context.options.get("hidden") or (64,))[-1]
        shape = self.head_dim, context.action.width
        self.noise_columns = [Noise("normal", shape[0] * shape[1])]
        self.mean = Mlp(shape, "tanh").orthogonal(last_gain=0.01)
        self.log_std = nn.Parameter(torch.full(shape, self.config["initial_log_std"]))

    def next_noise(self, previous: np.ndarray, age: np.ndarray) -> np.ndarray:
        if (due := age % self.config["resample_every"] == 0).any():
            previous[due] = self.noise(self.rng, int(due.sum()))
        return previous

    def _spread(self, z: Tensor) -> Tensor:
        """The log of the action's standard deviation over all ε, as (B, width)."""
        return 0.5 * (z.square() @ (2 * self.log_std).exp() + _LEAST_VARIANCE).log()

    def _draw(self, z: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
        """An offset from the mean, and its log-density."""
        log_std = self._spread(z)
        if noise is None:
            offset = torch.zeros_like(log_std)
        else:
            matrix = self.log_std.exp() * noise.reshape(-1, *self.log_std.shape)
            offset = (z.unsqueeze(2) * matrix).sum(1)
        return offset, gaussian_log_density(offset / log_std.exp(), log_std)

    def metrics(self) -> dict[str, float]:
        return {"weight_std": self.log_std.detach().exp().mean().item()}


class StateDependent(_Linear, Stochastic):
    """Smooth exploration for policy gradients. Bounds clip its samples."""

    def __init__(self, resample_every: Count = 4, initial_log_std: float = -2.0) -> None:
        super().__init__()

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        offset, log_prob = self._draw(params, noise)
        return self.mean(params) + offset, log_prob

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        mean, log_std = self.statistics(params).chunk(2, 1)
        log_prob = gaussian_log_density((action - mean) / log_std.exp(), log_std)
        return log_prob, gaussian_entropy(log_std)

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        # As in the paper, a policy gradient does not reach z through the variance.
        return torch.cat([self.mean(params), self._spread(params.detach())], 1)

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        return gaussian_kl(p, q)

    def kernel(self) -> Kernel | None:
        mean, log_std = self.mean.kernel(), self.log_std.detach().numpy()
        if mean is None:
            return None

        def act(z: np.ndarray, noise: np.ndarray | None, mask: None) -> Sequence[np.ndarray]:
            std, action = np.exp(log_std), np.asarray_chkfinite(mean(z))
            variance = (z * z) @ (std * std) + _LEAST_VARIANCE
            cost = np.log(2 * np.pi * variance)
            if noise is not None:
                offset = (z[:, None] @ (std * noise.reshape(-1, *std.shape)))[:, 0]
                action, cost = action + offset, cost + offset * offset / variance
            return action, -0.5 * cost.sum(1)

        return act


class SquashedStateDependent(_Linear, SquashedNormal):
    """Smooth exploration for SAC: tanh of the same, with the mean kept within ±2."""

    def __init__(self, resample_every: Count = 8, initial_log_std: float = -3.0) -> None:
        super().__init__()

    def setup(self, context: Context) -> None:
        self.require_bounds()
        super().setup(context)

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        offset, log_prob = self._draw(params, noise)
        return squash(self.mean(params).clamp(-2, 2) + offset, log_prob)
