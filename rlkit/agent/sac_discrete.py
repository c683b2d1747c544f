"""Soft actor-critic for discrete actions (Christodoulou 2019)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rlkit.agent.sac import SAC, SACOptions
from rlkit.agent.slot import Slot
from rlkit.common.codec import Tree
from rlkit.common.options import Count, Widths
from rlkit.xploit.policy import DiscreteActorTwinCritic
from rlkit.xplore.distribution import Categorical

_SHARE = 0.3  # of the highest entropy. The paper's 0.98 keeps the policy close to uniform.


class SACDiscreteOptions(SACOptions):
    hidden: Widths = (128, 128)
    batch_size: Count = 64
    n_step: Count = 3


class SACDiscrete(SAC):
    """SAC, with sums over the allowed actions in place of samples."""

    Options = SACDiscreteOptions
    slots = SAC.slots | {"policy": Slot(DiscreteActorTwinCritic), "distribution": Slot(Categorical)}

    def expect(
        self, features: Tensor, critic: Any, critic_features: Tensor, mask: Tensor | None
    ) -> Sequence[Tensor]:
        log_p = self.distribution.statistics(self.policy(features), mask)
        p = log_p.exp()
        return (p * critic.smaller(critic_features)).sum(1), (p * log_p).sum(1)

    def default_entropy(self, mask: Tensor | None) -> float:
        if mask is None:
            return _SHARE * math.log(self.actor.action_codec.mask_width)
        return _SHARE * torch.log(mask.sum(1)).mean().item()

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        features = self.actor.features(obs)
        return self.expect(features, self.policy.critic, features, mask)[0]
