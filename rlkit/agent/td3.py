"""Twin delayed DDPG (Fujimoto, van Hoof and Meger 2018)."""

import numpy as np
from torch import Tensor

from rlkit.agent.core.slot import Slot
from rlkit.agent.ddpg import DDPG, DDPGOptions
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, NonNegative
from rlkit.xploit.policy import ActorTwinCritic
from rlkit.xplore.distribution import ActionNoise, NormalNoise


class TD3Options(DDPGOptions):
    target_every: Count = 2
    policy_every: Count = 2  # updates of the critics for each of the actor
    target_noise: NonNegative = 0.2
    noise_clip: NonNegative = 0.5


class TD3(DDPG):
    """DDPG with the smaller of two critics, a noisy target action, and a slower actor."""

    Options = TD3Options
    options: TD3Options
    shares_updates = True
    slots = DDPG.slots | {
        "policy": Slot(ActorTwinCritic),
        "distribution": Slot(ActionNoise, lambda _: NormalNoise()),
    }

    def smoothed(self, action: Tensor) -> Tensor:
        options = self.options
        noise = options.target_noise * self.rng.standard_normal(action.shape, np.float32)
        noise = noise.clip(-options.noise_clip, options.noise_clip)
        return (action + to_tensor(noise, self.device)).clamp(-1, 1)

    def policy_loss(self, features: Tensor) -> Tensor | None:
        return super().policy_loss(features) if self.actor_is_due() else None

    def actor_is_due(self) -> bool:
        return (self.updates + 1) % self.options.policy_every == 0
