"""Implicit Q-learning (Kostrikov, Nair and Levine 2022)."""

from typing import Annotated

import torch
from torch import Tensor

from rlkit.agent import Slot, Target
from rlkit.common.batch import Batch
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.options import Positive, Range, Scheduled
from rlkit.kernels.losses import td_loss
from rlkit.xplore.distribution import Stochastic, default_distribution
from rlkit_offline.agent import OfflineAgent, OfflineOptions
from rlkit_offline.policies import ActorQV


class IQLOptions(OfflineOptions):
    expectile: Annotated[float, Range(0, 1, exclude_low=True)] = 0.7  # τ in the paper
    beta: Scheduled = 3.0  # the inverse temperature; 0 is cloning
    max_weight: Positive = 100.0


class IQL(OfflineAgent):
    """Rates only actions that are in the data. With the advantage A = Q′(s, a) − V(s):

    V minimises |τ − 1(A < 0)| A², Q regresses on r + γⁿ V(s′), and π maximises exp(βA) log π(a|s).
    Only the critics' losses train encoder and planner.
    """

    Options = IQLOptions
    options: IQLOptions
    shares_updates = True
    kernels = ("critic loss", "adam", "polyak")
    slots = OfflineAgent.slots | {
        "policy": Slot(ActorQV),
        "distribution": Slot(Stochastic, lambda context: default_distribution(context.action)),
    }

    def setup(self) -> None:
        body, policy = self.actor.body, self.policy
        self.target = Target(body=body, q=policy.critic.q)
        self.critic_optimizer = self.adam(body, policy.critic)
        self.actor_optimizer = self.adam(policy, self.distribution, without=policy.critic)

    def update(self, batch: Batch) -> Tensor:
        actor, critic, options = self.actor, self.policy.critic, self.options
        with torch.no_grad():
            q = self.target.q(actor.features(batch.obs, self.target.body), batch.action).amin(1)
            y = batch.reward + batch.discount * critic.v(actor.features(batch.next_obs))[:, 0]
        features = actor.features(batch.obs)
        value = critic.v(features)
        advantage = q - value.detach()[:, 0]
        side = torch.where(advantage < 0, 1 - options.expectile, options.expectile)
        value_loss, _ = td_loss(value, None, q, batch.weight * side)
        q_loss, error = td_loss(critic.q(features, batch.action), None, y, batch.weight)
        self.critic_optimizer.minimize(value_loss + q_loss)

        weight = (self.now(options.beta) * advantage).exp().clamp(max=options.max_weight)
        params = self.policy(features.detach())
        log_prob, _ = self.distribution.score(params, batch.action, batch.mask)
        policy_loss = -(batch.weight * weight * log_prob).mean()
        self.actor_optimizer.minimize(policy_loss)
        self.record(
            q_loss=q_loss.item(), value_loss=value_loss.item(), policy_loss=policy_loss.item()
        )
        return error

    def check_options(self) -> None:
        super().check_options()
        if self.options.expectile == 1:
            raise ConfigError("With expectile=1, nothing would ever lower V. Try 0.9.")

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        return self.policy.critic.v(self.actor.features(obs))[:, 0]
