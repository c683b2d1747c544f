"""The heads of off-policy actor-critics."""

from functools import reduce
from typing import Annotated

import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Count, Range, Widths
from rlkit.kernels.mlp import Activation, Mlp
from rlkit.xploit.policy.base import Policy


class Critics(nn.Module):
    """Independent estimates of Q(s, a), side by side as (B, critics)."""

    def __init__(self, heads: list[Mlp], bottleneck: nn.Module | None) -> None:
        super().__init__()
        self.heads, self.bottleneck = nn.ModuleList(heads), bottleneck

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        x = torch.cat([self._narrow(features), action], 1)
        return torch.cat([head(x) for head in self.heads], 1)

    def smaller(self, features: Tensor, action: Tensor) -> Tensor:
        """The smallest estimate, as (B,). Gradients reach the action, but not the critics."""
        x = torch.cat([self._narrow(features).detach(), action], 1)
        return reduce(torch.minimum, [head(x, frozen=True) for head in self.heads]).squeeze(1)

    def first(self, features: Tensor, action: Tensor) -> Tensor:
        """The first critic's estimate, likewise."""
        x = torch.cat([self._narrow(features).detach(), action], 1)
        return self.heads[0](x, frozen=True).squeeze(1)

    def _narrow(self, features: Tensor) -> Tensor:
        return features if self.bottleneck is None else self.bottleneck(features)


class ActorTwinCritic(Policy):
    """An actor and action-value critics, which share only the encoder.

    The distribution makes the actor stochastic (SAC) or deterministic (DDPG, TD3, DrQv2).

    Args:
        critics: How many. Targets take the smallest of their estimates.
        bottleneck: The width of a Linear, LayerNorm and tanh before the actor, and of another
            before the critics, as in Yarats et al. 2021.
    """

    def __init__(
        self,
        hidden: Widths | None = None,
        activation: Activation | None = None,
        *,
        critics: Annotated[int, Range(1, 1000)] = 2,
        bottleneck: Count | None = None,
    ) -> None:
        super().__init__()

    def setup(self, context: Context) -> None:
        count, width = self.config["critics"], self.config["bottleneck"]
        self.actor, self.bottleneck = self.actor_head(width), self._bottleneck()
        heads = [self.head(1, context.action.width, inputs=width) for _ in range(count)]
        self.critic = Critics(heads, self._bottleneck())

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features if self.bottleneck is None else self.bottleneck(features))

    def kernel(self) -> Kernel | None:
        return self.actor.kernel() if self.bottleneck is None else None

    def _bottleneck(self) -> nn.Module | None:
        if (width := self.config["bottleneck"]) is None:
            return None
        linear = nn.Linear(self.context.feature_dim, width)
        nn.init.orthogonal_(linear.weight)
        nn.init.zeros_(linear.bias)
        return nn.Sequential(linear, nn.LayerNorm(width), nn.Tanh())


class DiscreteCritics(nn.Module):
    """Two independent estimates of Q(s, ·)."""

    def __init__(self, first: Mlp, second: Mlp) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        """Both estimates for the action, as (B, 2)."""
        index = action.long()
        return torch.cat([q(features).gather(1, index) for q in (self.first, self.second)], 1)

    @torch.no_grad()
    def smaller(self, features: Tensor) -> Tensor:
        """The smaller estimate for every action, as a constant (B, actions)."""
        return torch.minimum(self.first(features), self.second(features))


class DiscreteActorTwinCritic(Policy):
    """An actor, and two critics that rate every action at once."""

    linear_after_deep = True

    def setup(self, context: Context) -> None:
        self.actor = self.head(context.head_dim).orthogonal(last_gain=0.01)
        self.critic = DiscreteCritics(self.head(context.head_dim), self.head(context.head_dim))

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features)

    def kernel(self) -> Kernel | None:
        return self.actor.kernel()
