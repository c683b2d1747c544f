"""Independent PPO (de Witt et al. 2020) and multi-agent PPO (Yu et al. 2022)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent import Minibatch, Slot, Targets
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.network import to_tensor
from rlkit.common.transitions import Transitions
from rlkit.kernels.losses import ppo_loss
from rlkit_multiagent.advantages import team_gae
from rlkit_multiagent.base import TeamAgent
from rlkit_multiagent.policy import CentralCritics, LocalCritics
from rlkit_multiagent.team import check_groups
from rlkit_multiagent.turns import Turns

_VALUES_AT_ONCE = 2**22  # observation values in one pass, which bounds its memory


class TeamPPO(TeamAgent):
    """Each policy takes PPO's steps on its own agents' turns, with a ratio and a clip for each."""

    kernels = ("loss", "adam", "gae")

    def check_options(self) -> None:
        super().check_options()
        if self.options.num_learners > 1:
            raise ConfigError(
                f"{type(self).__name__} cannot have num_learners: each policy's loss is a mean "
                "over its own agents' turns, which a share of the rows may lack. Leave it out."
            )

    def setup(self) -> None:
        for module in (self.encoder, self.policy, self.distribution):
            check_groups(module)
        holders = self.encoder.parts, self.policy.parts, self.policy.critic, self.distribution.parts
        # One each, so that no policy is clipped for another's gradient, or moves while it is away.
        for number, networks in enumerate(zip(*holders, strict=True)):
            setattr(self, f"optimizer_{number}", self.adam(*networks))

    def update(self, batch: Minibatch) -> None:
        options, inputs = self.options, self.actor.inputs(batch.obs)
        for number, turns in self._turns(inputs):
            log_prob, entropy = self._score_turns(number, turns, batch.action, batch.mask)
            loss, stats = ppo_loss(
                log_prob,
                entropy,
                self.policy.critic[number](turns, inputs),
                turns.cells(batch.log_prob),
                turns.cells(batch.advantage),
                turns.cells(batch.returns),
                clip_range=self.now(options.clip_range),
                vf_coef=options.vf_coef,
                ent_coef=self.now(options.ent_coef),
                normalize_advantage=options.normalize_advantage,
            )
            grad_norm = getattr(self, f"optimizer_{number}").minimize(loss)
            self.record(grad_norm=grad_norm, **stats._asdict())

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        """As (rows, agents), with 0 for the absent."""
        inputs = self.actor.inputs(obs)
        value = torch.zeros_like(inputs["present"])
        for number, turns in self._turns(inputs):
            value[turns.row, turns.agent] = self.policy.critic[number](turns, inputs)[:, 0]
        return value

    @torch.no_grad()
    def estimate_targets(self, rows: Transitions, successor: np.ndarray) -> Targets:
        """Each as (rows, agents)."""
        codec, value = self.actor.obs_codec, self._critics(rows.obs)
        how = {"gamma": self.options.gamma, "lam": self.options.gae_lambda}
        advantage = team_gae(
            codec, rows, successor, value, self._critics, spread=self.reward_spread, **how
        )
        returns, present = advantage + value, codec.unflatten(rows.obs)["present"] > 0
        if variance := float(returns[present].var(dtype=float)):
            unexplained = float(advantage[present].var(dtype=float))
            self.record(explained_variance=1 - unexplained / variance)
        log_prob = [self._log_probs(rows[piece]) for piece in _pieces(rows.obs)]
        return Targets(np.concatenate(log_prob), advantage, returns, None)

    def _critics(self, obs: Leaves) -> np.ndarray:
        batches = (self.actor.tensors([leaf[piece] for leaf in obs]) for piece in _pieces(obs))
        return torch.cat([self.estimate_value(batch, None) for batch in batches]).cpu().numpy()

    def _log_probs(self, rows: Transitions) -> np.ndarray:
        """Of each agent's action. Acting kept only their sum, but the weights have not moved."""
        inputs = self.actor.inputs(self.actor.tensors(rows.obs))
        action = to_tensor(rows.extras["sample"], self.device)
        mask = None if rows.mask is None else to_tensor(rows.mask, self.device)
        log_prob = torch.zeros_like(inputs["present"])
        for number, turns in self._turns(inputs):
            log_prob[turns.row, turns.agent] = self._score_turns(number, turns, action, mask)[0]
        return log_prob.cpu().numpy()

    def _turns(self, inputs: Tree) -> Iterator[tuple[int, Turns]]:
        """Those of each policy that has any, with its number."""
        for number, group in enumerate(self.team.groups):
            if turns := Turns.of(group, self.encoder.parts[number], inputs):
                yield number, turns

    def _score_turns(
        self, number: int, turns: Turns, action: Tensor, mask: Any
    ) -> Sequence[Tensor]:
        params = self.policy.parts[number](turns.features)
        own_mask = None if mask is None else turns.spans(mask, self.team.mask_columns)
        own_action = turns.spans(action, self.team.action_columns)
        return self.distribution.parts[number].score(params, own_action, own_mask)


class IPPO(TeamPPO):
    """PPO for each agent of a team, with critics that see only the agent's own observation."""

    slots = TeamAgent.slots | {"policy": Slot(LocalCritics)}


class MAPPO(TeamPPO):
    """PPO for each agent of a team, with critics that also see the global state."""

    slots = TeamAgent.slots | {"policy": Slot(CentralCritics)}


def _pieces(obs: Leaves) -> list[slice]:
    rows = len(obs[0])
    size = max(1, _VALUES_AT_ONCE * rows // sum(leaf.size for leaf in obs))
    return [slice(start, start + size) for start in range(0, rows, size)]
