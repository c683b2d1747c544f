"""The heads of off-policy agents with continuous actions."""

import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.policy.base import Policy


class TwinCritic(nn.Module):
    """Two independent estimates of Q(s, a), side by side as (B, 2)."""

    def __init__(self, first: Mlp, second: Mlp) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        x = torch.cat([features, action], 1)
        return torch.cat([self.first(x), self.second(x)], 1)

    def smaller(self, features: Tensor, action: Tensor) -> Tensor:
        """The smaller estimate, as (B,). Gradients reach the action, but not the critics."""
        x = torch.cat([features, action], 1)
        return torch.minimum(self.first(x, frozen=True), self.second(x, frozen=True)).squeeze(1)


class ActorTwinCritic(Policy):
    """An actor and two action-value critics, which share only the encoder."""

    def setup(self, context: Context) -> None:
        self.actor = self.head(context.head_dim)
        self.critic = TwinCritic(*(self.head(1, context.action.width) for _ in range(2)))

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features)

    def kernel(self) -> Kernel | None:
        return self.actor.kernel()
