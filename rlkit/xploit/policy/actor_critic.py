"""The heads of on-policy agents."""

from torch import Tensor, nn

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.xploit.policy.base import Policy


class ActorCritic(Policy):
    """An actor and a state-value critic, which share only the encoder."""

    def setup(self, context: Context) -> None:
        self.actor = self.head(context.head_dim).orthogonal(last_gain=0.01)
        # Until a reward comes, a random critic's errors would be the only advantages, and
        # normalising them would send the policy on a random walk.
        self.critic = self.head(1).orthogonal(last_gain=0)
        for bias in list(self.critic.parameters())[1:-2:2]:  # of the hidden layers
            nn.init.uniform_(bias, -0.1, 0.1)  # or an observation of zeros would give no gradient

    def forward(self, features: Tensor) -> Tensor:
        return self.actor(features)

    def value(self, features: Tensor) -> Tensor:
        """V(s), as (B, 1)."""
        return self.critic(features)

    def kernel(self) -> Kernel | None:
        return self.actor.kernel()
