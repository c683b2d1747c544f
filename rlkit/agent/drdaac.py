"""DAAC with DrAC's losses on augmented observations."""

from torch import Tensor

from rlkit.agent.daac import DAAC, DAACOptions
from rlkit.agent.drac import policy_gap, value_gap
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.on_policy_slots import REGULARIZED
from rlkit.common.options import Scheduled


class DrDAACOptions(DAACOptions):
    aug_coef: Scheduled = 0.1


class DrDAAC(DAAC):
    """Each of the two networks is held to its own output on the clean observation."""

    Options = DrDAACOptions
    options: DrDAACOptions
    shares_updates = True
    slots = DAAC.slots | REGULARIZED
    augments_all = False

    def policy_loss(self, batch: Minibatch, features: Tensor, params: Tensor) -> Tensor:
        with self.augmented():
            gap = policy_gap(self, batch, params, self.policy(self.actor.features(batch.obs)))
        return super().policy_loss(batch, features, params) + self.now(self.options.aug_coef) * gap

    def value_loss(self, batch: Minibatch, value: Tensor) -> Tensor:
        with self.augmented():
            gap = value_gap(self, batch, value, self.actor.value(batch.obs))
        return super().value_loss(batch, value) + self.now(self.options.aug_coef) * gap
