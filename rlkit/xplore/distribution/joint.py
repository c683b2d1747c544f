"""One distribution for each part of a Dict or Tuple action, and the choice of defaults."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from rlkit.common.actions import ActionCodec
from rlkit.common.module import Context
from rlkit.xplore.distribution.base import Stochastic
from rlkit.xplore.distribution.continuous import DiagonalGaussian
from rlkit.xplore.distribution.discrete import (
    Bernoulli,
    Categorical,
    MultiCategorical,
    split,
    total,
)

_BY_KIND: dict[str, type[Stochastic]] = {
    "Box": DiagonalGaussian,
    "Discrete": Categorical,
    "MultiDiscrete": MultiCategorical,
    "MultiBinary": Bernoulli,
}


def default_distribution(action: ActionCodec) -> Stochastic:
    """The usual choice for a policy gradient over this action space."""
    return Joint() if action.nested else _BY_KIND[action.leaves[0].kind]()


class Joint(Stochastic):
    """Gives each leaf of the action its default distribution, independent of the others."""

    def setup(self, context: Context) -> None:
        codecs = [ActionCodec(space) for space in context.action.flatten(context.action.space)]
        parts = [default_distribution(c).bind(replace(context, action=c)) for c in codecs]
        self.parts = nn.ModuleList(parts)
        self._parts = parts
        self._heads = [part.head_dim for part in parts]
        self._widths = [codec.width for codec in codecs]  # of both actions and noise
        self._masks = [codec.mask_width for codec in codecs]
        self.head_dim = sum(self._heads)
        self.noise_columns = [group for part in parts for group in part.noise_columns]

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        drawn = [part(*inputs) for part, *inputs in self._split(params, noise, mask)]
        actions, log_probs = zip(*drawn, strict=True)
        return torch.cat(actions, 1), total(log_probs)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        scores = [part.score(*inputs) for part, *inputs in self._split(params, action, mask)]
        return [total(column) for column in zip(*scores, strict=True)]

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        return torch.cat([d.statistics(x, m) for d, x, _, m in self._split(params, None, mask)], 1)

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        # A choice has one statistic for each outcome, and any other value has two.
        widths = [m or 2 * w for m, w in zip(self._masks, self._widths, strict=True)]
        groups = zip(self._parts, split(p, widths), split(q, widths), strict=True)
        return total([part.kl(*pair) for part, *pair in groups])

    def _split(
        self, params: Tensor, per_value: Tensor | None, mask: Tensor | None
    ) -> Iterable[Any]:
        columns = split(params, self._heads), split(per_value, self._widths)
        return zip(self._parts, *columns, split(mask, self._masks), strict=True)
