"""Behaviour cloning."""

from typing import NoReturn

import torch
from torch import Tensor

from rlkit.agent import Slot
from rlkit.common.batch import Batch
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.xplore.distribution import Stochastic, default_distribution
from rlkit_offline.agent import OfflineAgent
from rlkit_offline.policies import ActorOnly

_FOR_CRITICS = ("gamma", "n_step", "tau", "target_every", "normalize_reward")
_FOR_GOING_ONLINE = ("offline_steps", "train_every", "gradient_steps", "num_workers")
_SLOTS = {
    name: slot for name, slot in OfflineAgent.slots.items() if name not in ("reward", "scheduler")
}


class BC(OfflineAgent):
    """Maximises the likelihood of the data's actions: its loss is −log π(a | s)."""

    shares_updates = True
    slots = _SLOTS | {
        "policy": Slot(ActorOnly),
        "distribution": Slot(Stochastic, lambda context: default_distribution(context.action)),
    }

    def setup(self) -> None:
        self.optimizer = self.adam(self.actor.body, self.policy, self.distribution)

    def update(self, batch: Batch) -> Tensor:
        """For a prioritised replay, a row's error is log π(best action) − log π(its action)."""
        params = self.policy(self.actor.features(batch.obs))
        log_prob, _ = self.distribution.score(params, batch.action, batch.mask)
        with torch.no_grad():
            _, highest = self.distribution(params, None, batch.mask)
        loss = -(batch.weight * log_prob).mean()
        self.optimizer.minimize(loss)
        self.record(policy_loss=loss.item())
        return (highest - log_prob.detach()).abs()

    def check_options(self) -> None:
        super().check_options()
        for name in (*_FOR_CRITICS, *_FOR_GOING_ONLINE):
            if getattr(self.options, name) != getattr(self.Options, name):
                lack = "reads no rewards" if name in _FOR_CRITICS else "cannot go online"
                raise ConfigError(
                    f"{name} would have no effect, as BC only imitates and {lack}. "
                    "Use IQL or TD3BC for that."
                )

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> NoReturn:
        raise ConfigError("BC has no critic, so it knows no values. Use IQL or TD3BC.")
