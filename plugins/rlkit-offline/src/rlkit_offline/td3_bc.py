"""TD3 with behaviour cloning (Fujimoto and Gu 2021)."""

from torch import Tensor

from rlkit.agent import TD3, TD3Options
from rlkit.common.batch import Batch
from rlkit.common.options import Count, Scheduled
from rlkit.kernels.share import batch_mean
from rlkit_offline.agent import OfflineAgent, OfflineOptions


class TD3BCOptions(OfflineOptions, TD3Options):
    target_every: Count = 2
    alpha: Scheduled = 2.5  # how far Q may pull the policy from the data; 0 is cloning


class TD3BC(OfflineAgent, TD3):
    """TD3 whose actor minimises (π(s) − a)² − λ Q(s, π(s)), where λ = α / mean |Q|."""

    Options = TD3BCOptions
    options: TD3BCOptions
    shares_updates = True
    slots = TD3.slots | {"storage": OfflineAgent.slots["storage"]}

    def update_actor(self, features: Tensor, batch: Batch) -> None:
        if not self.actor_is_due():
            return
        action = self.action_of(self.policy(features))
        q = self.policy.critic.first(features, action)
        distance = (action - batch.action).square().mean(1)
        scale = self.now(self.options.alpha) / max(batch_mean(q.abs()).item(), 1e-8)
        loss = (batch.weight * (distance - scale * q)).mean()
        self.actor_optimizer.minimize(loss)
        self.record(policy_loss=loss.item(), bc_loss=distance.detach().mean().item())
