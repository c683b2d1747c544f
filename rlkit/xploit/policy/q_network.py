"""The head of Q-learning agents."""

from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.xploit.policy.base import Policy


class QNetwork(Policy):
    """Q(s, a) for every action at once."""

    def setup(self, context: Context) -> None:
        self.q = self.head(context.head_dim)

    def forward(self, features: Tensor) -> Tensor:
        return self.q(features)

    def kernel(self) -> Kernel | None:
        return self.q.kernel()
