"""The bases of rewards that compare embeddings of observations, fixed or learned."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.codec import Leaves
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.module import Context
from rlkit.common.moments import RunningMoments
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, Scheduled, Widths
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.kernels.adam import Adam
from rlkit.kernels.autograd import no_grad
from rlkit.kernels.mlp import Mlp
from rlkit.plugin.specs import make_module
from rlkit.xploit.encoder import Encoder, MiniGridEncoder, TorchEncoder, default_encoder
from rlkit.xploit.planner.actions import ActionFeatures
from rlkit.xplore.reward.base import IntrinsicReward
from rlkit.xplore.reward.observations import Observations, Standardize, chunks


class EmbeddedReward(IntrinsicReward):
    """Has an embedding φ: an encoder of its own, then an MLP. Here it keeps its random weights.

    Args:
        encoder: An encoder, its name or a torch module. It is copied, with any weights it has.
        latent_dim: The width of φ.
        hidden: The hidden layers of each MLP.
        standardize: Which Boxes are standardised: "vectors" leaves images in [0, 1].
    """

    encoder: Any = None
    latent_dim: Count = 32
    hidden: Widths = (64,)
    standardize: Standardize = "vectors"

    def setup(self, context: Context) -> None:
        self.embedding = self._make_embedding("embedding")
        standardize = self.standardize
        reads_codes = any(isinstance(m, MiniGridEncoder) for m in self.embedding.modules())
        if reads_codes and standardize == "all":
            standardize = "vectors"
        self.observations = self.keep("observations", Observations(context, standardize))

    def watch(self, rows: Transitions) -> tuple[np.ndarray, np.ndarray]:
        self.observations.observe(rows.next_obs)
        return super().watch(rows)

    def _make_embedding(self, name: str) -> nn.Module:
        seed = derive_seed(self.context.seed, name)
        encoder = _own_encoder(self.encoder, replace(self.context, seed=seed, options={}))
        head = self._make_mlp(encoder.feature_dim, self.latent_dim)
        return self.keep(name, nn.Sequential(encoder, head))

    def _make_mlp(self, inputs: int, outputs: int) -> Mlp:
        return Mlp((inputs, *self.hidden, outputs), "relu").orthogonal(last_gain=1)

    def _embed(self, obs: Leaves, network: nn.Module | None = None) -> Tensor:
        """φ(obs), without gradients."""
        network = self.embedding if network is None else network
        with no_grad():
            return torch.cat([network(self.observations(chunk)) for chunk in chunks(obs)])

    def _points(self, obs: Leaves) -> np.ndarray:
        """φ(obs), for a memory."""
        return self._embed(obs).numpy(force=True)


class LearnedReward(EmbeddedReward):
    """Has networks that learn. A subclass gives `_loss`, and calls `_optimize` in `setup`."""

    lr: Scheduled = 1e-3
    batch_size: Count = 256

    def _loss(self, rows: Transitions) -> Tensor:
        raise NotImplementedError

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.action_features = ActionFeatures(context.action)

    def _optimize(self, *networks: nn.Module) -> None:
        self.optimizer = self.keep("optimizer", Adam(networks, self.lr, self.clock))
        self._losses = self.keep("losses", RunningMoments())

    def learn(self, rows: Transitions) -> None:
        if not len(rows):
            return
        self._losses.count = 0  # so that their mean is this pass's
        count = -(-len(rows) // self.batch_size)
        for chosen in np.array_split(self.rng.permutation(len(rows)), count):
            loss = self._loss(rows[chosen])
            self.optimizer.minimize(loss)
            self._losses.update(np.array([loss.item()]))

    def _actions(self, rows: Transitions) -> Tensor:
        """The rows' actions, with choices one-hot."""
        features = np.require(self.action_features(rows.action), None, ("C", "W"))
        return to_tensor(features, self.context.device)

    def _embed_both(self, rows: Transitions) -> tuple[Tensor, Tensor]:
        """φ(obs) and φ(next_obs), with gradients."""
        see = self.observations
        return self.embedding(see(rows.obs)), self.embedding(see(rows.next_obs))

    def metrics(self) -> dict[str, float]:
        return super().metrics() | (
            {"bonus_loss": float(self._losses.mean)} if self._losses.count else {}
        )


def _own_encoder(given: Any, context: Context) -> Encoder:
    if given is None:
        return default_encoder(context.obs).bind(context)
    if isinstance(given, str | Mapping):
        given = make_module("encoder", given)
    if not isinstance(given, nn.Module):
        raise ConfigError(
            f"A reward's encoder must be an encoder, its name or a torch module, but got {given!r}."
        )
    given = copy.deepcopy(given)
    if not (isinstance(given, Encoder) and given.built):
        return (given if isinstance(given, Encoder) else TorchEncoder(given)).bind(context)
    if not given.context.obs.same_layout(context.obs):
        raise SpaceError(
            f"The reward's encoder was built for {given.context.obs}, but the observation is "
            f"{context.obs}. Give one that is not built yet."
        )
    return given
