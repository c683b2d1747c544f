"""Distributions over choices."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import logsigmoid

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.noise import Noise
from rlkit.kernels.acting import acting_kernel
from rlkit.kernels.distributions import categorical_act, categorical_score, log_chances
from rlkit.xplore.distribution.base import Stochastic


class _Choices(Stochastic):
    """Its statistics are the log-probabilities of all outcomes of each independent choice."""

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        return (p.exp() * (p - q)).sum(1)


class Categorical(_Choices):
    """A softmax over the actions that the mask allows."""

    def setup(self, context: Context) -> None:
        self.require("Discrete")
        self.head_dim = context.action.mask_width
        self.noise_columns = [Noise("uniform", 1)]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        return categorical_act(params, noise, mask)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        return categorical_score(params, action, mask)

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        return log_chances(params, mask)

    def kernel(self) -> Kernel | None:
        return acting_kernel("categorical_act")


class MultiCategorical(_Choices):
    """An independent softmax for each choice of a MultiDiscrete."""

    def setup(self, context: Context) -> None:
        self.require("MultiDiscrete")
        self.groups = context.action.mask_groups
        self.head_dim = context.action.mask_width
        self.noise_columns = [Noise("uniform", len(self.groups))]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        drawn = [categorical_act(*group) for group in self._split(params, noise, mask)]
        actions, log_probs = zip(*drawn, strict=True)
        return torch.cat(actions, 1), total(log_probs)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        scores = [categorical_score(*group) for group in self._split(params, action, mask)]
        return [total(column) for column in zip(*scores, strict=True)]

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        return torch.cat([log_chances(x, m) for x, _, m in self._split(params, None, mask)], 1)

    def _split(
        self, params: Tensor, per_group: Tensor | None, mask: Tensor | None
    ) -> Iterable[Any]:
        ones = [1] * len(self.groups)
        parts = split(params, self.groups), split(per_group, ones), split(mask, self.groups)
        return zip(*parts, strict=True)


class Bernoulli(_Choices):
    """An independent coin for each flag of a MultiBinary."""

    def setup(self, context: Context) -> None:
        self.require("MultiBinary")
        self.head_dim = context.action.width
        self.noise_columns = [Noise("uniform", self.head_dim)]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        on = params > 0 if noise is None else noise < params.sigmoid()
        return on.float(), logsigmoid(torch.where(on, params, -params)).sum(1)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        log_prob = logsigmoid(params * (2 * action - 1))
        entropy = cross_entropy(params, params.sigmoid(), reduction="none")
        return log_prob.sum(1), entropy.sum(1)

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        return logsigmoid(torch.cat([params, -params], 1))


def split(tensor: Tensor | None, widths: Sequence[int]) -> Sequence[Any]:
    """Consecutive groups of columns, or a None for each."""
    return [None] * len(widths) if tensor is None else tensor.split(list(widths), 1)


def total(terms: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(terms)).sum(0)
