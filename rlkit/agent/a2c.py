"""Advantage actor-critic: the synchronous form of A3C (Mnih et al. 2016)."""

from rlkit.agent.core.speaking import SPEAKING
from rlkit.agent.on_policy import OnPolicyAgent
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.on_policy_slots import OFF_POLICY
from rlkit.agent.ppo import GradientOptions
from rlkit.common.options import Count, Fraction, NonNegative, Scheduled
from rlkit.kernels.losses import policy_gradient_loss


class A2COptions(GradientOptions):
    lr: Scheduled = 7e-4
    num_steps: Count = 5
    num_epochs: Count = 1
    batch_size: Count | None = None
    gae_lambda: Fraction = 1.0
    normalize_advantage: bool = False
    vf_coef: NonNegative = 0.5


class A2C(OnPolicyAgent):
    """Takes one step along A × ∇ log π for each short rollout."""

    Options = A2COptions
    options: A2COptions
    shares_updates = True
    kernels = ("loss", "adam", "gae")
    slots = OnPolicyAgent.slots | OFF_POLICY | SPEAKING

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor, betas=(0.0, 0.99))  # this is RMSprop

    def update(self, batch: Minibatch) -> None:
        options, features = self.options, self.actor.features(batch.obs)
        params = self.actor.params(batch.obs, features)
        log_prob, entropy = self.distribution.score(params, batch.action, batch.mask)
        loss, figures = policy_gradient_loss(
            log_prob,
            entropy,
            self.actor.value(batch.obs, features),
            batch.advantage,
            batch.returns,
            vf_coef=options.vf_coef,
            ent_coef=self.now(options.ent_coef),
            normalize_advantage=options.normalize_advantage,
            weight=batch.weight,
            policy_weight=batch.policy_weight,
        )
        self.record(grad_norm=self.optimizer.minimize(loss), **figures)
