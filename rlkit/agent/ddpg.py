"""Deep deterministic policy gradient (Lillicrap et al. 2016)."""

import torch
from torch import Tensor

from rlkit.agent.core.slot import Slot
from rlkit.agent.off_policy import OffPolicyAgent, OffPolicyOptions
from rlkit.agent.parts.target import Target
from rlkit.common.batch import Batch
from rlkit.common.codec import Tree
from rlkit.common.options import Widths
from rlkit.kernels.losses import td_loss
from rlkit.xploit.policy import ActorTwinCritic
from rlkit.xplore.distribution import ActionNoise, OrnsteinUhlenbeckNoise


class DDPGOptions(OffPolicyOptions):
    hidden: Widths = (256, 256)


class DDPG(OffPolicyAgent):
    """Regresses Q on r + γⁿ Q′(s′, π′(s′)), and moves π up Q. Only Q's loss trains the encoder."""

    Options = DDPGOptions
    shares_updates = True
    kernels = ("critic loss", "adam", "polyak")
    slots = OffPolicyAgent.slots | {
        "policy": Slot(ActorTwinCritic, lambda _: ActorTwinCritic(critics=1)),
        "distribution": Slot(ActionNoise, lambda _: OrnsteinUhlenbeckNoise()),
    }

    def setup(self) -> None:
        body, policy = self.actor.body, self.policy
        self.target = self.make_target()
        self.critic_optimizer = self.adam(body, policy.critic)
        self.actor_optimizer = self.adam(policy, self.distribution, without=policy.critic)

    def update(self, batch: Batch) -> Tensor:
        with torch.no_grad():
            y = batch.reward + batch.discount * self.next_value(batch.next_obs)
        self.record_target(y, batch)
        features = self.actor.features(batch.obs)
        loss, error = td_loss(self.policy.critic(features, batch.action), None, y, batch.weight)
        self.critic_optimizer.minimize(loss)
        self.record(q_loss=loss.item())
        self.update_actor(features.detach(), batch)
        return error

    def update_actor(self, features: Tensor, batch: Batch) -> None:
        if (loss := self.policy_loss(features)) is not None:
            self.actor_optimizer.minimize(loss)
            self.record(policy_loss=loss.item())

    def make_target(self) -> Target:
        return Target(body=self.actor.body, policy=self.policy)

    def next_value(self, next_obs: Tree) -> Tensor:
        features, policy = self.actor.features(next_obs, self.target.body), self.target.policy
        return policy.critic.smaller(features, self.smoothed(self.action_of(policy(features))))

    def smoothed(self, action: Tensor) -> Tensor:
        """The next action that the target rates."""
        return action

    def policy_loss(self, features: Tensor) -> Tensor | None:
        """None leaves the actor as it is in this update."""
        return -self.policy.critic.first(features, self.action_of(self.policy(features))).mean()

    def action_of(self, params: Tensor) -> Tensor:
        return self.distribution(params)[0]

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        features = self.actor.features(obs)
        return self.policy.critic.smaller(features, self.action_of(self.policy(features)))
