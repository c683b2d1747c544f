"""Data-regularised actor-critic (Raileanu et al. 2021)."""

from torch import Tensor

from rlkit.agent.core.speaking import silent
from rlkit.agent.on_policy import OnPolicyAgent
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.on_policy_slots import REGULARIZED
from rlkit.agent.ppo import PPO, PPOOptions
from rlkit.common.options import Scheduled


class DrACOptions(PPOOptions):
    aug_coef: Scheduled = 0.1


class DrAC(PPO):
    """PPO on clean observations, plus a loss for acting or valuing otherwise on augmented ones."""

    Options = DrACOptions
    options: DrACOptions
    shares_updates = True
    slots = silent(PPO.slots) | REGULARIZED
    augments_all = False

    def loss(self, batch: Minibatch, params: Tensor, value: Tensor) -> Tensor:
        with self.augmented():
            features = self.actor.features(batch.obs)
            gap = value_gap(self, batch, value, self.actor.value(batch.obs, features))
        gap = gap + policy_gap(self, batch, params, self.policy(features))
        return super().loss(batch, params, value) + self.now(self.options.aug_coef) * gap


def policy_gap(agent: OnPolicyAgent, batch: Minibatch, clean: Tensor, augmented: Tensor) -> Tensor:
    """G_π = E KL[π(· | s) ‖ π(· | f(s))]. The clean side is a constant."""
    distribution = agent.distribution
    p, q = (distribution.statistics(params, batch.mask) for params in (clean, augmented))
    gap = batch.mean(distribution.kl(p.detach(), q))
    agent.record(policy_gap=gap.item())
    return gap


def value_gap(agent: OnPolicyAgent, batch: Minibatch, clean: Tensor, augmented: Tensor) -> Tensor:
    """G_V = E (V(s) − V(f(s)))², likewise."""
    gap = batch.mean((augmented - clean.detach()).squeeze(1).square())
    agent.record(value_gap=gap.item())
    return gap
