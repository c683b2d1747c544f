"""What off-policy algorithms share: warm-up, replay, and when to update."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.assembly import Slot
from rlkit.agent.base import Agent
from rlkit.agent.options import AgentOptions
from rlkit.agent.target import Target
from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves
from rlkit.common.network import Tensors
from rlkit.common.options import Count, Natural, Rate
from rlkit.common.transitions import Transitions
from rlkit.rollout.collector import Explore
from rlkit.xploit.storage import Replay, UniformReplay


class OffPolicyOptions(AgentOptions):
    learning_starts: Natural = 1_000  # until then, actions are random
    train_every: Count = 1
    gradient_steps: Count = 1  # updates each time
    target_every: Count = 1
    tau: Rate = 0.005  # how far the target moves each time
    n_step: Count = 1


class OffPolicyAgent(Agent):
    """A subclass gives `slots`, `setup`, `update(batch)` and `estimate_value`.

    Each `Target` that `setup` makes follows its originals by itself.
    """

    Options: type[OffPolicyOptions] = OffPolicyOptions
    options: OffPolicyOptions
    slots = Agent.slots | {"storage": Slot(Replay, lambda context: UniformReplay())}

    def update(self, batch: Batch) -> Tensor:
        """Takes one gradient step, and returns each row's absolute TD error.

        `batch.action` is in policy units, and `batch.reward` on the scale that the critic learns.
        """
        raise NotImplementedError

    def explorer(self) -> Explore:
        actor, clock, decide = self.actor, self.clock, self.actor.decider()
        noise, rng, codec = actor.distribution.noise, actor.distribution.rng, actor.action_codec
        learning_starts = self.options.learning_starts
        self._targets = [part for part in self._learners().values() if isinstance(part, Target)]

        def explore(obs: Leaves, mask: Any, first: np.ndarray) -> tuple[Leaves, dict[str, Any]]:
            if mask is not None:
                actor.masked = True
            if clock.steps < learning_starts:
                return codec.decode(codec.uniform(rng, len(first), mask)), {}
            return codec.decode(decide(obs, noise(rng, len(first)), mask)[0]), {}

        return explore

    def learn(self, transitions: Transitions) -> None:
        options, now = self.options, self.clock.steps
        if options.normalize_obs:
            self.actor.inputs.observe(transitions.obs)
        if self._reward_scale:
            self._reward_scale.observe(transitions)
        # Each of the rows is one step, so the schedule is the same for any number of envs.
        start = max(now - len(transitions), self._stored_since + options.learning_starts)
        for step in range(start + 1, now + 1):
            if step % options.train_every == 0:
                for _ in range(options.gradient_steps):
                    self._update_once()
            if step % options.target_every == 0:
                for target in self._targets:
                    target.follow(options.tau)

    def _update_once(self) -> None:
        actor, storage = self.actor, self._storage
        batch = storage.sample(self.options.batch_size)
        codec = actor.action_codec
        taken = codec.flatten(batch.action)
        if self.device == "cpu":  # on arrays this small, NumPy takes a third of torch's time
            batch.action = torch.from_numpy(codec.encode([leaf.numpy() for leaf in taken]))
        else:
            batch.action = codec.encode(taken, Tensors(self.device))
        if self._reward_scale:
            batch.reward = batch.reward / self._reward_scale.spread

        def plans() -> Tensor:
            with torch.no_grad():
                return actor.features(batch.obs)

        self._modes.learning(True)
        error = self.update(batch)
        self._modes.learning(False)
        self.clock.updates += 1
        storage.feedback(batch, error, plans)
