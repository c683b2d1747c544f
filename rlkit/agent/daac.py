"""Decoupled advantage actor-critic (Raileanu and Fergus 2021)."""

from torch import Tensor

from rlkit.agent.on_policy import OnPolicyAgent
from rlkit.agent.parts.minibatch import Minibatch, Phase
from rlkit.agent.parts.on_policy_slots import DECOUPLED, OFF_POLICY
from rlkit.agent.ppo import GradientOptions
from rlkit.common.network import Tensors
from rlkit.common.options import Count, NonNegative, Scheduled, Widths
from rlkit.kernels.losses import ppo_loss, standardized, value_loss


class DAACOptions(GradientOptions):
    hidden: Widths = (64,)
    num_epochs: Count = 4  # of the policy
    clip_range: Scheduled = 0.2
    advantage_coef: NonNegative = 0.25
    value_epochs: Count = 9
    value_every: Count = 1  # rollouts


class DAAC(OnPolicyAgent):
    """The actor's encoder learns to predict advantages, and values are left to another network."""

    Options = DAACOptions
    options: DAACOptions
    shares_updates = True
    kernels = ("loss", "adam", "gae")
    slots = OnPolicyAgent.slots | OFF_POLICY | DECOUPLED

    def setup(self) -> None:
        actor, critic = self.actor, self.policy.critic
        head = self.policy.head(1, actor.action_features.width)
        self.advantage_head = head.orthogonal(last_gain=1).to(self.device)
        self.optimizer = self.adam(actor, self.advantage_head, without=critic)
        self.value_optimizer = self.adam(critic)

    def phases(self) -> list[Phase]:
        options = self.options
        due = self.rollouts % options.value_every == 0
        return [*super().phases(), (self.update_value, options.value_epochs if due else 0)]

    def update(self, batch: Minibatch) -> None:
        features = self.actor.features(batch.obs)
        loss = self.policy_loss(batch, features, self.policy(features))
        self.record(grad_norm=self.optimizer.minimize(loss))

    def update_value(self, batch: Minibatch) -> None:
        self.value_optimizer.minimize(self.value_loss(batch, self.actor.value(batch.obs)))

    def policy_loss(self, batch: Minibatch, features: Tensor, params: Tensor) -> Tensor:
        """PPO's loss, with the error of the predicted advantage in place of the critic's."""
        options, tensors = self.options, Tensors(self.device)
        action = self.actor.action_features.of_encoded(batch.action, tensors)
        advantage = batch.advantage
        if options.normalize_advantage:
            advantage = standardized(advantage, batch.policy_weight)
        log_prob, entropy = self.distribution.score(params, batch.action, batch.mask)
        loss, stats = ppo_loss(
            log_prob,
            entropy,
            self.advantage_head(tensors.join([features, action])),
            batch.log_prob,
            advantage,
            advantage,
            clip_range=self.now(options.clip_range),
            vf_coef=options.advantage_coef,
            ent_coef=self.now(options.ent_coef),
            normalize_advantage=False,
            weight=batch.weight,
            policy_weight=batch.policy_weight,
        )
        figures = stats._asdict()
        self.record(advantage_loss=figures.pop("value_loss"), **figures)
        return loss

    def value_loss(self, batch: Minibatch, value: Tensor) -> Tensor:
        loss = value_loss(value, batch.returns, batch.weight)
        self.record(value_loss=2 * loss.item())
        return loss
