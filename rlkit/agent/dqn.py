"""Deep Q-learning (Mnih et al. 2015), with double Q-learning (van Hasselt et al. 2016)."""

from torch import Tensor

from rlkit.agent.core.slot import Slot
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.parts.target import Target
from rlkit.common.batch import Batch
from rlkit.common.codec import Tree
from rlkit.common.options import Count, Positive, Rate, Scheduled, ScheduledFraction, Widths
from rlkit.common.schedules import Linear
from rlkit.kernels.autograd import no_grad
from rlkit.kernels.distributions import best_allowed
from rlkit.xploit.policy import QNetwork
from rlkit.xplore.distribution import EpsilonGreedy


class DQNOptions(OffPolicyOptions):
    lr: Scheduled = 2.5e-4
    batch_size: Count = 64
    hidden: Widths = (128, 128)
    max_grad_norm: Positive | None = 10.0
    target_every: Count = 250
    tau: Rate = 1.0
    n_step: Count = 3
    epsilon: ScheduledFraction = Linear(1.0, 0.05, steps=10_000)
    double: bool = True
    huber: Positive | None = 1.0  # the error beyond which the loss is linear, not squared


class DQN(OffPolicyAgent):
    """Regresses Q(s, a) on r + γⁿ Q_target(s′, a*), where the online network picks a*.

    The policy says how, so a dueling or a distributional one needs nothing else changed.
    """

    Options = DQNOptions
    options: DQNOptions
    shares_updates = True
    kernels = ("loss", "adam", "polyak")
    slots = OffPolicyAgent.slots | {"policy": Slot(QNetwork), "distribution": Slot(EpsilonGreedy)}

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor)
        self.target = Target(body=self.actor.body, policy=self.policy)

    def update(self, batch: Batch) -> Tensor:
        actor, policy, target = self.actor, self.policy, self.target
        with no_grad():
            chooser = policy(actor.features(batch.next_obs)) if self.options.double else None
            y = target.policy.backup(actor.features(batch.next_obs, target.body), chooser, batch)
        if y.dim() == 1:  # a distributional policy's target is no value
            self.record_target(y, batch)
        loss, error = policy.loss(actor.features(batch.obs), y, batch, self.options.huber)
        self.record(q_loss=loss.item(), grad_norm=self.optimizer.minimize(loss))
        return error

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        q = self.policy(self.actor.features(obs))
        return q.gather(1, best_allowed(q, mask)).squeeze(1)
