"""What on-policy algorithms share: a rollout, its advantages, and epochs of minibatches."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.assembly import Slot
from rlkit.agent.base import Agent
from rlkit.agent.options import AgentOptions
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import RlkitWarning
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, Fraction
from rlkit.common.transitions import Transitions
from rlkit.kernels.returns import gae
from rlkit.rollout.collector import Explore
from rlkit.xploit.policy import ActorCritic
from rlkit.xploit.storage.rollout import RolloutStorage, successors
from rlkit.xplore.distribution import Stochastic, default_distribution

_VALUES_AT_ONCE = 2**22  # observation values in one pass of the critic, which bounds its memory


class OnPolicyOptions(AgentOptions):
    num_steps: Count = 128  # per environment, in each rollout
    num_epochs: Count = 10
    gae_lambda: Fraction = 0.95


@dataclass(slots=True)
class Minibatch:
    """Rows of a rollout. `obs` is raw, and `action` is in policy units, before any clipping."""

    obs: Tree
    action: Tensor
    log_prob: Tensor  # of the action, when it was taken
    advantage: Tensor
    returns: Tensor  # the critic's target
    mask: Tensor | None = None


class OnPolicyAgent(Agent):
    """A subclass gives `setup` and `update(minibatch)`."""

    Options: type[OnPolicyOptions] = OnPolicyOptions
    options: OnPolicyOptions
    default_num_envs = 8
    slots = Agent.slots | {
        "policy": Slot(ActorCritic),
        "distribution": Slot(Stochastic, lambda context: default_distribution(context.action)),
        "storage": Slot(RolloutStorage),
    }

    def update(self, batch: Minibatch) -> None:
        """Takes one gradient step."""
        raise NotImplementedError

    def check_options(self) -> None:
        super().check_options()
        options = self.options
        self._rollout_size = options.num_steps * self.num_envs
        if "batch_size" in self._explicit and options.batch_size > self._rollout_size:
            warnings.warn(
                f"batch_size={options.batch_size} is more than a rollout holds (num_steps "
                f"{options.num_steps} × num_envs {self.num_envs}), so a batch has "
                f"{self._rollout_size} rows.",
                RlkitWarning,
                stacklevel=3,
            )

    def explorer(self) -> Explore:
        actor, decide = self.actor, self.actor.decider()
        noise, rng = actor.distribution.noise, actor.distribution.rng
        decode = actor.action_codec.decode

        def explore(obs: Leaves, mask: Any, first: np.ndarray) -> tuple[Leaves, dict[str, Any]]:
            if mask is not None:
                actor.masked = True
            sample, log_prob = decide(obs, noise(rng, len(first)), mask)
            return decode(sample), {"sample": sample, "log_prob": log_prob}

        return explore

    def learn(self, transitions: Transitions) -> None:
        if len(self._storage) < self._rollout_size:
            return
        rollout = self._storage.take()
        columns = [rollout.extras["sample"], rollout.extras["log_prob"], *self._targets(rollout)]
        if rollout.mask is not None:
            columns.append(rollout.mask)
        parts = -(-len(rollout) // self.options.batch_size)
        self._modes.learning(True)
        for _ in range(self.options.num_epochs):
            for rows in np.array_split(self._storage.rng.permutation(len(rollout)), parts):
                obs = self.actor.tensors([leaf.take(rows, 0) for leaf in rollout.obs])
                self.update(
                    Minibatch(obs, *[to_tensor(c.take(rows, 0), self.device) for c in columns])
                )
                self.clock.updates += 1
        self._modes.learning(False)
        # Only now, so that the policy stays the one that acted until its update begins.
        self.actor.inputs.observe(rollout.obs)

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        return self.policy.value(self.actor.features(obs)).squeeze(1)

    def _targets(self, rollout: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """Advantages and returns. Weights are fixed during a rollout, so values can wait for it."""
        reward, options = rollout.reward, self.options
        if self._reward_scale:
            self._reward_scale.observe(rollout)
            reward = reward / np.float32(self._reward_scale.spread)
        successor, value = successors(rollout), self._values(rollout.obs)
        next_value, cut = value[successor], (successor < 0) & ~rollout.terminated
        if cut.any():
            next_value[cut] = self._values([leaf[cut] for leaf in rollout.next_obs])
        advantage = gae(
            reward,
            value,
            next_value,
            rollout.terminated,
            successor,
            options.gamma,
            options.gae_lambda,
        )
        returns = advantage + value
        if spread := float(returns.var(dtype=np.float64)):
            self.record(explained_variance=1 - float(advantage.var(dtype=np.float64)) / spread)
        return advantage, returns

    def _values(self, obs: Leaves) -> np.ndarray:
        size = max(1, _VALUES_AT_ONCE // sum(leaf[0].size for leaf in obs))
        with torch.no_grad():
            pieces = [
                self.estimate_value(self.actor.tensors([x[i : i + size] for x in obs]), None)
                for i in range(0, len(obs[0]), size)
            ]
        return torch.cat(pieces).cpu().numpy()
