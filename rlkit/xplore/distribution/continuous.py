"""Distributions over Box actions. They work in policy units, where the bounds are ±1."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.noise import Noise
from rlkit.kernels.acting import acting_kernel
from rlkit.kernels.distributions import gaussian_act, gaussian_score, squashed_act
from rlkit.xplore.distribution.base import Distribution, Stochastic


class DiagonalGaussian(Stochastic):
    """A Gaussian whose σ is learned but the same in every state. Bounds clip its samples."""

    def __init__(self, initial_log_std: float = 0.0) -> None:
        super().__init__()
        self.initial_log_std = initial_log_std

    def setup(self, context: Context) -> None:
        self.require("Box", nested=True)
        self.head_dim = context.action.width
        self.noise_columns = [Noise("normal", self.head_dim)]
        self.log_std = nn.Parameter(torch.full((self.head_dim,), self.initial_log_std))

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        return gaussian_act(params, self.log_std, noise)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        return gaussian_score(params, self.log_std, action)

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        return torch.cat([params, self.log_std.expand_as(params)], 1)

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        return gaussian_kl(p, q)

    def kernel(self) -> Kernel | None:
        act, log_std = acting_kernel("gaussian_act"), self.log_std.detach().numpy()
        return (lambda params, noise, mask: act(params, log_std, noise)) if act else None

    def metrics(self) -> dict[str, float]:
        return {"action_std": self.log_std.detach().exp().mean().item()}


class SquashedNormal(Distribution):
    """tanh of a Gaussian whose mean and σ both depend on the state. Samples carry gradients."""

    def setup(self, context: Context) -> None:
        self.require_bounds()
        self.head_dim = 2 * context.action.width
        self.noise_columns = [Noise("normal", context.action.width)]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        return squashed_act(params, noise)

    def kernel(self) -> Kernel | None:
        act = acting_kernel("squashed_act")
        return (lambda params, noise, mask: act(params, noise)) if act else None


def gaussian_kl(p: Tensor, q: Tensor) -> Tensor:
    """KL(p ‖ q) of diagonal Gaussians, each given as its means and then its log σ."""
    (mean_p, log_p), (mean_q, log_q) = p.chunk(2, 1), q.chunk(2, 1)
    squares = (2 * (log_p - log_q)).exp() + ((mean_p - mean_q) / log_q.exp()).square()
    return (log_q - log_p + 0.5 * (squares - 1)).sum(1)
