"""Q networks that learn the distribution of each action's return, and act on its mean."""

import warnings
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Count, Range, Widths
from rlkit.kernels.distributions import best_allowed
from rlkit.kernels.mlp import Activation
from rlkit.kernels.return_distributions import project, quantile_loss
from rlkit.xploit.policy.q_network import QNetwork


class _Distributional(QNetwork):
    """Has `size` numbers for each action."""

    size: int

    def setup(self, context: Context) -> None:
        self.q = self._q_head(self.size, self.config["dueling"])

    def forward(self, features: Tensor) -> Tensor:
        return self._mean(self._outputs(features))

    def _mean(self, outputs: Tensor) -> Tensor:
        """The expected return, over the last axis."""
        raise NotImplementedError

    def _taken(self, features: Tensor, action: Tensor) -> Tensor:
        """The numbers (B, size) of each row's action (B, 1)."""
        return _of_action(self._outputs(features), action.long())

    def _best(self, features: Tensor, chooser: Tensor | None, mask: Tensor | None) -> Tensor:
        """Those of the allowed action that `chooser`, or else this network, rates best."""
        outputs = self._outputs(features)
        chooser = self._mean(outputs) if chooser is None else chooser
        return _of_action(outputs, best_allowed(chooser, mask))

    def _outputs(self, features: Tensor) -> Tensor:
        return self.q(features).unflatten(1, (-1, self.size))


class CategoricalQNetwork(_Distributional):
    """C51 (Bellemare et al. 2017): probabilities of `atoms` evenly spaced returns."""

    support: Tensor

    def __init__(
        self,
        hidden: Widths | None = None,
        activation: Activation | None = None,
        *,
        atoms: Annotated[int, Range(2)] = 101,
        low: float = -100.0,
        high: float = 100.0,
        dueling: bool = False,
    ) -> None:
        super().__init__()
        if low >= high:
            raise ConfigError(f"CategoricalQNetwork needs low < high, but got {low} and {high}.")
        self.size, self.low, self.high = atoms, low, high
        self._warned = False

    def setup(self, context: Context) -> None:
        if "huber" in context.explicit:
            raise ConfigError(
                "huber would be ignored, as CategoricalQNetwork learns by cross-entropy. "
                "Leave it out, or use QuantileQNetwork."
            )
        super().setup(context)
        support = torch.linspace(self.low, self.high, self.size)
        self.register_buffer("support", support, persistent=False)

    def _mean(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.support).sum(-1)

    def backup(self, features: Tensor, chooser: Tensor | None, batch: Batch) -> Tensor:
        chances = self._best(features, chooser, batch.next_mask).softmax(1)
        returns = batch.reward[:, None] + batch.discount[:, None] * self.support
        self._warn_if_cut((chances * returns).sum(1))
        return project(returns, chances, self.low, self.high)

    def loss(
        self, features: Tensor, target: Tensor, batch: Batch, huber: float | None
    ) -> tuple[Tensor, Tensor]:
        logits = self._taken(features, batch.action)
        cross_entropy = -(target * logits.log_softmax(1)).sum(1)
        error = (self._mean(logits.detach()) - target @ self.support).abs()
        return (batch.weight * cross_entropy).mean(), error

    def kernel(self) -> Kernel | None:
        logits_of, support = self.q.kernel(), self.support.numpy()
        if logits_of is None:
            return None

        def forward(features: np.ndarray) -> np.ndarray:
            logits = logits_of(features).reshape(len(features), -1, len(support))
            weights = np.exp(logits - logits.max(2, keepdims=True))
            return weights @ support / weights.sum(2)

        return forward

    def _warn_if_cut(self, returns: Tensor) -> None:
        if self._warned:
            return
        beyond = (returns - returns.clamp(self.low, self.high)).abs()
        if beyond.mean() > 1e-3 * (self.high - self.low):
            self._warned = True
            warnings.warn(
                f"Returns of {returns[beyond.argmax()]:.3g} are cut to CategoricalQNetwork's "
                f"range, {self.low:g} to {self.high:g}. Widen `low` and `high`, or use "
                "QuantileQNetwork.",
                RlkitWarning,
                stacklevel=2,
            )


class QuantileQNetwork(_Distributional):
    """QR-DQN (Dabney et al. 2018): evenly spaced quantiles of the return, on any scale."""

    def __init__(
        self,
        hidden: Widths | None = None,
        activation: Activation | None = None,
        *,
        quantiles: Count = 32,
        dueling: bool = False,
    ) -> None:
        super().__init__()
        self.size = quantiles

    def _mean(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def backup(self, features: Tensor, chooser: Tensor | None, batch: Batch) -> Tensor:
        later = self._best(features, chooser, batch.next_mask)
        return batch.reward[:, None] + batch.discount[:, None] * later

    def loss(
        self, features: Tensor, target: Tensor, batch: Batch, huber: float | None
    ) -> tuple[Tensor, Tensor]:
        quantiles = self._taken(features, batch.action)
        error = (quantiles.detach().mean(1) - target.mean(1)).abs()
        return (batch.weight * quantile_loss(quantiles, target, huber)).mean(), error

    def kernel(self) -> Kernel | None:
        quantiles_of = self.q.kernel()
        if quantiles_of is None:
            return None
        return lambda x: quantiles_of(x).reshape(len(x), -1, self.size).mean(2)


def _of_action(outputs: Tensor, index: Tensor) -> Tensor:
    return outputs.take_along_dim(index[:, :, None], 1).squeeze(1)
