"""Exploration via disagreement (Pathak et al. 2019)."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import to_tensor
from rlkit.common.options import Range, Rate
from rlkit.common.transitions import Transitions
from rlkit.kernels.autograd import no_grad
from rlkit.xplore.reward.embedded import LearnedReward


class Disagreement(LearnedReward):
    """The variance among forward models of the fixed, random φ(s′), averaged over its width.

    Noise that no model can predict earns nothing, as all of them learn its mean.

    Args:
        num_models: The size of the ensemble.
        bootstrap: The chance that a model learns from a row.
    """

    num_models: Annotated[int, Range(2, 1000)] = 5
    bootstrap: Rate = 0.8

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.embedding.requires_grad_(False)
        inputs = self.latent_dim + self.action_features.width
        models = (self._make_mlp(inputs, self.latent_dim) for _ in range(self.num_models))
        self.models = self.keep("models", nn.ModuleList(models))
        self._optimize(self.models)

    def measure(self, rows: Transitions, notes: np.ndarray) -> np.ndarray:
        with no_grad():
            return self._predictions(rows).numpy(force=True).var(0).mean(1)

    def _loss(self, rows: Transitions) -> Tensor:
        errors = (self._predictions(rows) - self._embed(rows.next_obs)).square().mean(2)
        drawn = self.rng.random(errors.shape) < self.bootstrap
        return (errors * to_tensor(drawn, self.context.device)).mean() / self.bootstrap

    def _predictions(self, rows: Transitions) -> Tensor:
        step = torch.cat([self._embed(rows.obs), self._actions(rows)], 1)
        return torch.stack([model(step) for model in self.models])
