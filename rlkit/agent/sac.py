"""Soft actor-critic with a learned temperature (Haarnoja et al. 2018)."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from rlkit.agent.core.slot import Slot
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.parts.target import Target
from rlkit.common.batch import Batch
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.options import Scheduled, Widths
from rlkit.kernels.losses import td_loss
from rlkit.xploit.policy import ActorTwinCritic
from rlkit.xplore.distribution import SquashedNormal


class SACOptions(OffPolicyOptions):
    hidden: Widths = (256, 256)
    ent_coef: Scheduled | Literal["auto"] = "auto"  # the temperature α
    target_entropy: float | None = None  # left out, `default_entropy`


class SAC(OffPolicyAgent):
    """Maximises return plus α × entropy. Only the critics' loss trains encoder and planner."""

    Options = SACOptions
    options: SACOptions
    shares_updates = True
    kernels = ("critic loss", "adam", "polyak")
    slots = OffPolicyAgent.slots | {
        "policy": Slot(ActorTwinCritic),
        "distribution": Slot(SquashedNormal),
    }

    def check_options(self) -> None:
        super().check_options()
        if self.options.target_entropy is not None and self.options.ent_coef != "auto":
            raise ConfigError("target_entropy needs ent_coef='auto'. Leave one of them out.")

    def setup(self) -> None:
        body, policy = self.actor.body, self.policy
        self.target = Target(body=body, critic=policy.critic)
        self.log_alpha = nn.Parameter(torch.zeros((), device=self.device))
        self.critic_optimizer = self.adam(body, policy.critic)
        self.actor_optimizer = self.adam(policy, self.distribution, without=policy.critic)
        self.alpha_optimizer = self.adam(self.log_alpha)

    def update(self, batch: Batch) -> Tensor:
        actor, critic, ent_coef = self.actor, self.policy.critic, self.options.ent_coef
        alpha = self.log_alpha.detach().exp().item() if ent_coef == "auto" else self.now(ent_coef)

        with torch.no_grad():
            online, trailing = (actor.features(batch.next_obs, b) for b in (None, self.target.body))
            q, log_prob = self.expect(online, self.target.critic, trailing, batch.next_mask)
            y = batch.reward + batch.discount * (q - alpha * log_prob)
        self.record_target(y, batch)
        features = actor.features(batch.obs)
        critic_loss, error = td_loss(critic(features, batch.action), None, y, batch.weight)
        self.critic_optimizer.minimize(critic_loss)

        features = features.detach()
        q, log_prob = self.expect(features, critic, features, batch.mask)
        actor_loss = (alpha * log_prob - q).mean()
        self.actor_optimizer.minimize(actor_loss)

        entropy = -log_prob.detach().mean().item()
        if ent_coef == "auto":
            excess = entropy - self.wanted_entropy(batch.mask)
            self.alpha_optimizer.minimize(self.log_alpha * excess)
        self.record(
            q_loss=critic_loss.item(), policy_loss=actor_loss.item(), entropy=entropy, alpha=alpha
        )
        return error

    def wanted_entropy(self, mask: Tensor | None = None) -> float:
        given = self.options.target_entropy
        return self.default_entropy(mask) if given is None else given

    def expect(
        self, features: Tensor, critic: Any, critic_features: Tensor, mask: Tensor | None
    ) -> Sequence[Tensor]:
        """Estimates of E min Q and E log π over the policy's actions, both (B,)."""
        action, log_prob = self.actor.sample(features)
        return critic.smaller(critic_features, action), log_prob

    def default_entropy(self, mask: Tensor | None) -> float:
        return -float(self.actor.action_codec.width)

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        features = self.actor.features(obs)
        action, _ = self.distribution(self.policy(features))
        return self.policy.critic.smaller(features, action)
