"""Group relative policy optimisation (Shao et al. 2024)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, NoReturn

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.core.speaking import SPEAKING
from rlkit.agent.on_policy import OnPolicyAgent
from rlkit.agent.parts.advantages import Targets
from rlkit.agent.parts.groups import CRITIC_FREE, Groups, episode_returns, group_advantages
from rlkit.agent.parts.minibatch import Minibatch
from rlkit.agent.parts.reference import Reference, k3, log_probs
from rlkit.agent.parts.rehearsal import Lesson
from rlkit.agent.ppo import PPOOptions
from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Fraction, NonNegative, Range
from rlkit.common.transitions import Transitions
from rlkit.kernels.losses import ppo_loss

_IDLE = {
    "vf_coef": "it trains no critic",
    "gae_lambda": "an advantage comes from whole returns, and from no critic",
    "normalize_reward": "returns are compared within their group",
    **dict.fromkeys(("replay_ratio", "replay_length", "max_lag"), "it takes no replay"),
}


class GRPOOptions(PPOOptions):
    gamma: Fraction = 1.0
    num_epochs: Count = 4
    group_size: Annotated[int, Range(2)] = 8  # episodes from each start
    kl_coef: NonNegative = 0.04
    normalize_advantage: bool = True  # within the group; False is Dr. GRPO's form


class GRPO(OnPolicyAgent):
    """PPO without a critic: an episode is judged against others from the same start."""

    Options = GRPOOptions
    options: GRPOOptions
    shares_updates = True
    kernels = ("loss", "adam")
    slots = OnPolicyAgent.slots | CRITIC_FREE | SPEAKING

    def check_options(self) -> None:
        super().check_options()
        for name in sorted(_IDLE.keys() & self._explicit):
            raise ConfigError(f"{name} would do nothing in GRPO: {_IDLE[name]}. Leave it out.")
        self._envs.repeat_starts(self.options.group_size)

    def setup(self) -> None:
        self.reference = Reference(self.actor) if self.options.kl_coef else None
        self.optimizer = self.adam(self.actor, without=self.policy.critic)

    def update(self, batch: Minibatch) -> None:
        options = self.options
        params = self.actor.params(batch.obs, self.actor.features(batch.obs))
        log_prob, entropy = self.distribution.score(params, batch.action, batch.mask)
        loss, stats = ppo_loss(
            log_prob,
            entropy,
            torch.zeros_like(batch.returns).unsqueeze(1),
            batch.log_prob,
            batch.advantage,
            batch.returns,
            clip_range=self.now(options.clip_range),
            vf_coef=0.0,
            ent_coef=self.now(options.ent_coef),
            normalize_advantage=False,
        )
        figures = {name: x for name, x in stats._asdict().items() if name != "value_loss"}
        if batch.reference_log_prob is not None:
            kl = k3(log_prob, batch.reference_log_prob).mean()
            loss, figures["reference_kl"] = loss + options.kl_coef * kl, kl.item()
        self.record(grad_norm=self.optimizer.minimize(loss), **figures)

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> NoReturn:
        raise ConfigError("GRPO trains no critic, so it has no value(). Use eval(), or PPO.")

    def _learn(self, rollout: Transitions) -> None:
        carried = self._carried  # where the rollout began; a group's episodes start from nothing
        if self.backbone is not None and not self.backbone.exact:
            found = log_probs(self.actor, rollout, self.options.batch_size, carried)
            rollout = replace(rollout, extras={**rollout.extras, "log_prob": found})
        self._groups.hold(rollout)
        if complete := self._groups.take():
            super()._learn(complete)
        self._carried = carried

    def _targets(self, lesson: Lesson, *_: Any) -> Targets:
        rows, options = lesson.rows, self.options
        returns, episode = episode_returns(rows, options.gamma)
        advantage = group_advantages(
            returns.reshape(-1, options.group_size), scaled=options.normalize_advantage
        )
        self.record(
            tied_groups=float(1 - advantage.any(1).mean()),
            policy_lag=float(self.rollouts - rows.extras["version"].mean()),
        )
        advantage, returns = (x.ravel()[episode].astype(np.float32) for x in (advantage, returns))
        reference = None
        if self.reference is not None:
            reference = self.reference.log_prob(self.actor, rows, options.batch_size)
        return Targets(rows.extras["log_prob"], advantage, returns, None, reference)

    def _installed(self, afresh: bool, same_actor: bool) -> None:
        if afresh:
            self._groups = Groups(self.options.group_size)
        elif not same_actor:  # these rows teach nothing now, but tell where each group ends
            for rows in self._rollout.contents():
                self._groups.hold(rows)
            self._groups.oldest = self.rollouts + 1
        super()._installed(afresh, same_actor)

    def _own_state(self) -> dict[str, Any]:
        return super()._own_state() | {"groups": self._groups.state_dict()}

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        super()._load_own_state(state)
        self._groups.load_state_dict(state["groups"])
