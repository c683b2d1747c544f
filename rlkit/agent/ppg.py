"""Phasic policy gradient (Cobbe et al. 2021)."""

import numpy as np

from rlkit.agent.core.speaking import silent
from rlkit.agent.parts.archive import Archive, Review
from rlkit.agent.parts.on_policy_slots import COMPARABLE, DECOUPLED
from rlkit.agent.ppo import PPO, PPOOptions
from rlkit.common.options import Count, NonNegative, Widths
from rlkit.common.transitions import Transitions
from rlkit.kernels.losses import value_loss
from rlkit.xploit.memory import Memory


class PPGOptions(PPOOptions):
    hidden: Widths = (64,)
    num_epochs: Count = 4
    aux_every: Count = 32  # rollouts, all of which are kept until then
    aux_epochs: Count = 6
    clone_coef: NonNegative = 1.0


class PPG(PPO):
    """PPO with a separate critic. Now and then, the actor's encoder learns the values too."""

    Options = PPGOptions
    options: PPGOptions
    shares_updates = True
    slots = silent(PPO.slots) | DECOUPLED | COMPARABLE

    def setup(self) -> None:
        self.aux_head = self.policy.head(1).orthogonal(last_gain=0.1).to(self.device)
        self.optimizer = self.adam(self.actor, self.aux_head)
        self.archive = Archive(self.actor, self.num_envs)

    def after_rollout(self, rows: Transitions, returns: np.ndarray, memory: Memory | None) -> None:
        options = self.options
        if self.archive.add(rows, returns, memory) == options.aux_every:
            how = options.aux_epochs, options.batch_size, self.rng
            for batch in self.archive.review(self.actor, *how):
                self.run_update(self.update_auxiliary, batch)

    def update_auxiliary(self, batch: Review) -> None:
        """Fits both value heads to the returns, while the policy is held where it was."""
        distribution, features = self.distribution, self.actor.features(batch.obs)
        statistics = distribution.statistics(self.policy(features), batch.mask)
        drift = distribution.kl(batch.statistics, statistics).mean()
        aux_loss = value_loss(self.aux_head(features), batch.returns)
        critic_loss = value_loss(self.actor.value(batch.obs, features), batch.returns)
        self.optimizer.minimize(aux_loss + self.options.clone_coef * drift + critic_loss)
        self.record(aux_value_loss=2 * aux_loss.item(), clone_kl=drift.item())
