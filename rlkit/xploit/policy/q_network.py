"""The heads of Q-learning agents. Each knows its own target and loss."""

import numpy as np
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.module import Context
from rlkit.common.network import Kernel, Lean
from rlkit.kernels.losses import q_target, td_loss
from rlkit.kernels.mlp import Mlp
from rlkit.xploit.policy.base import Policy


class Dueling(Lean):
    """Q = V + A − the mean of A over actions (Wang et al. 2016), for each of V's columns."""

    def __init__(self, value: Mlp, advantage: Mlp) -> None:
        super().__init__()
        self.value, self.advantage = value, advantage

    def forward(self, features: Tensor) -> Tensor:
        value = self.value(features).unsqueeze(1)
        advantage = self.advantage(features).unflatten(1, (-1, value.shape[2]))
        return (value + advantage - advantage.mean(1, keepdim=True)).flatten(1)

    def kernel(self) -> Kernel | None:
        value_of, advantage_of = self.value.kernel(), self.advantage.kernel()
        if value_of is None or advantage_of is None:
            return None

        def forward(features: np.ndarray) -> np.ndarray:
            value = value_of(features)[:, None]
            advantage = advantage_of(features).reshape(len(value), -1, value.shape[2])
            return (value + advantage - advantage.mean(1, keepdims=True)).reshape(len(value), -1)

        return forward


class QNetwork(Policy):
    """Q(s, a) for every action at once."""

    linear_after_deep = True

    def setup(self, context: Context) -> None:
        self.q = self._q_head(1, dueling=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.q(features)

    def backup(self, features: Tensor, chooser: Tensor | None, batch: Batch) -> Tensor:
        """The target, from the next features. Its action is `chooser`'s best, or else its own."""
        q = self(features)
        chooser = q if chooser is None else chooser
        return q_target(q, chooser, batch.next_mask, batch.reward, batch.discount)

    def loss(
        self, features: Tensor, target: Tensor, batch: Batch, huber: float | None
    ) -> tuple[Tensor, Tensor]:
        """The loss against what `backup` gave, and each row's absolute TD error."""
        return td_loss(self(features), batch.action, target, batch.weight, huber)

    def kernel(self) -> Kernel | None:
        return self.q.kernel()

    def _q_head(self, per_action: int, dueling: bool) -> Mlp | Dueling:
        """A head that gives each action's numbers in turn, as (B, actions × per_action)."""
        each = self.head(self.context.head_dim * per_action)
        return Dueling(self.head(per_action), each) if dueling else each


class DuelingQNetwork(QNetwork):
    """Learns the state's value and the actions' advantages in separate streams."""

    def setup(self, context: Context) -> None:
        self.q = self._q_head(1, dueling=True)
