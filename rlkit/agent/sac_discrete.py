"""Soft actor-critic for discrete actions (Christodoulou 2019)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rlkit.agent.core.slot import Slot
from rlkit.agent.sac import SAC, SACOptions
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Fraction, Widths
from rlkit.xploit.policy import DiscreteActorTwinCritic
from rlkit.xplore.distribution import Categorical


class SACDiscreteOptions(SACOptions):
    hidden: Widths = (128, 128)
    batch_size: Count = 64
    n_step: Count = 3
    entropy_share: Fraction = 0.3  # of the highest entropy, as the target


class SACDiscrete(SAC):
    """SAC, with sums over the allowed actions in place of samples."""

    Options = SACDiscreteOptions
    options: SACDiscreteOptions
    shares_updates = True
    slots = SAC.slots | {"policy": Slot(DiscreteActorTwinCritic), "distribution": Slot(Categorical)}

    def check_options(self) -> None:
        super().check_options()
        learned = self.options.ent_coef == "auto" and self.options.target_entropy is None
        if "entropy_share" in self._explicit and not learned:
            raise ConfigError("entropy_share needs ent_coef='auto', and no target_entropy.")

    def expect(
        self, features: Tensor, critic: Any, critic_features: Tensor, mask: Tensor | None
    ) -> Sequence[Tensor]:
        log_p = self.distribution.statistics(self.policy(features), mask)
        p = log_p.exp()
        return (p * critic.smaller(critic_features)).sum(1), (p * log_p).sum(1)

    def default_entropy(self, mask: Tensor | None) -> float:
        if mask is None:
            return self.options.entropy_share * math.log(self.actor.action_codec.mask_width)
        return self.options.entropy_share * torch.log(mask.sum(1)).mean().item()

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        features = self.actor.features(obs)
        return self.expect(features, self.policy.critic, features, mask)[0]
