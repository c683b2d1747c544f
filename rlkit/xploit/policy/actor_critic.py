"""The heads of on-policy agents."""

from typing import NoReturn

from torch import Tensor, nn

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Kernel, Lean
from rlkit.xploit.policy.base import Policy


class ActorCritic(Policy):
    """An actor and a state-value critic, which share only the encoder."""

    linear_after_deep = True
    critic: nn.Module

    def setup(self, context: Context) -> None:
        self.actor = self.actor_head()
        if not context.head_is_hidden:
            self.actor.orthogonal(last_gain=0.01)
        self.critic = self.new_critic()

    def new_critic(self) -> nn.Module:
        # Until a reward comes, a random critic's errors would be the only advantages, and
        # normalising them would send the policy on a random walk.
        critic = self.head(1).orthogonal(last_gain=0)
        for bias in list(critic.parameters())[1:-2:2]:  # of the hidden layers
            nn.init.uniform_(bias, -0.1, 0.1)  # or an observation of zeros would give no gradient
        return critic

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features)

    def value(self, features: Tensor) -> Tensor:
        """V(s), as (B, 1). Algorithms call `actor.value`, which also serves a decoupled critic."""
        return self.critic(features)

    def kernel(self) -> Kernel | None:
        return self.actor.kernel()


class SeparateCritic(Lean):
    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head


class DecoupledActorCritic(ActorCritic):
    """The critic has an encoder of its own, which starts as a copy of the actor's.

    It reads a planner's plan too, but its loss trains nothing that the actor uses.
    """

    critic: SeparateCritic

    def setup(self, context: Context) -> None:
        if context.copy_encoder is None:
            raise ConfigError(
                "DecoupledActorCritic copies an agent's encoder. Give it to an agent."
            )
        super().setup(context)
        self.critic = SeparateCritic(context.copy_encoder(), self.critic)

    def value(self, features: Tensor) -> NoReturn:
        raise ConfigError(
            "DecoupledActorCritic's critic does not read the actor's features. In an update, call "
            "self.actor.value(batch.obs, features), or else use ActorCritic."
        )
