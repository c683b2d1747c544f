"""Proximal policy optimisation (Schulman et al. 2017)."""

from torch import Tensor

from rlkit.agent.core.speaking import SPEAKING
from rlkit.agent.on_policy import OnPolicyAgent, OnPolicyOptions
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.on_policy_slots import OFF_POLICY
from rlkit.common.options import NonNegative, Positive, Scheduled
from rlkit.kernels.losses import ppo_loss
from rlkit.kernels.mlp import Activation


class GradientOptions(OnPolicyOptions):
    activation: Activation = "tanh"
    max_grad_norm: Positive | None = 0.5
    adam_eps: Positive = 1e-5
    ent_coef: Scheduled = 0.0
    normalize_advantage: bool = True


class PPOOptions(GradientOptions):
    clip_range: Scheduled = 0.2
    vf_coef: NonNegative = 0.5
    target_kl: Positive | None = None  # the epochs end once approx_kl passes 1.5 times this


class PPO(OnPolicyAgent):
    """Climbs a surrogate objective that is clipped where the policy has moved too far."""

    Options = PPOOptions
    options: PPOOptions
    shares_updates = True
    kernels = ("loss", "adam", "gae")
    slots = OnPolicyAgent.slots | OFF_POLICY | SPEAKING

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor)

    def update(self, batch: Minibatch) -> None:
        features = self.actor.features(batch.obs)
        params = self.actor.params(batch.obs, features)
        loss = self.loss(batch, params, self.actor.value(batch.obs, features))
        self.record(grad_norm=self.optimizer.minimize(loss))

    def loss(self, batch: Minibatch, params: Tensor, value: Tensor) -> Tensor:
        options = self.options
        log_prob, entropy = self.distribution.score(params, batch.action, batch.mask)
        loss, stats = ppo_loss(
            log_prob,
            entropy,
            value,
            batch.log_prob,
            batch.advantage,
            batch.returns,
            clip_range=self.now(options.clip_range),
            vf_coef=options.vf_coef,
            ent_coef=self.now(options.ent_coef),
            normalize_advantage=options.normalize_advantage,
            weight=batch.weight,
            policy_weight=batch.policy_weight,
        )
        self.record(**stats._asdict())
        return loss
