"""The heads of BC and IQL."""

import torch
from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.policy import Policy


class _WithActor(Policy):
    def setup(self, context: Context) -> None:
        self.actor = self.actor_head()

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features)

    def kernel(self) -> Kernel | None:
        return self.actor.kernel()


class ActorOnly(_WithActor):
    """An actor with no critic."""


class ActorQV(_WithActor):
    """An actor, with `critic.q` for Q(s, a) and `critic.v` for V(s), over any action space."""

    def setup(self, context: Context) -> None:
        super().setup(context)
        choices = [
            n
            for leaf in context.action.leaves
            for n in (leaf.choices if "Discrete" in leaf.kind else [0] * leaf.size)
        ]
        heads = [self.head(1, sum(n or 1 for n in choices)) for _ in range(2)]
        self.critic = nn.ModuleDict({"q": TwinQ(heads, choices), "v": self.head(1)})


class TwinQ(nn.Module):
    """Two estimates of Q(s, a), as (B, 2). An action's column with n `choices` enters one-hot."""

    def __init__(self, heads: list[Mlp], choices: list[int]) -> None:
        super().__init__()
        self.heads, self.choices = nn.ModuleList(heads), choices

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        columns = [action]
        if any(self.choices):
            pairs = zip(action.split(1, 1), self.choices, strict=True)
            columns = [
                (a == torch.arange(n, device=a.device)).float() if n else a for a, n in pairs
            ]
        x = torch.cat([features, *columns], 1)
        return torch.cat([head(x) for head in self.heads], 1)
