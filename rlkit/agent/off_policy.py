"""What off-policy algorithms share: warm-up, replay, and when to update."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.core.base import Agent
from rlkit.agent.core.options import AgentOptions
from rlkit.agent.core.slot import Slot
from rlkit.agent.parts.prefetch import Prefetcher, why_no_prefetch
from rlkit.agent.parts.target import Target
from rlkit.agent.parts.windows import add_histories, rescore
from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves
from rlkit.common.errors import ConfigError
from rlkit.common.network import Tensors, to_tensor
from rlkit.common.options import Count, Natural, Rate
from rlkit.common.transitions import Transitions
from rlkit.rollout.collector import Explore
from rlkit.rollout.durations import DURATION
from rlkit.xploit.pilot import Pilot
from rlkit.xploit.storage import Replay, UniformReplay

_GAUGE_EVERY = 32  # updates


class OffPolicyOptions(AgentOptions):
    learning_starts: Natural = 1_000  # until then, actions are random
    train_every: Count = 1
    gradient_steps: Count = 1  # updates each time
    target_every: Count = 1
    tau: Rate = 0.005  # how far the target moves each time
    n_step: Count = 1
    prefetch: bool = True  # on CUDA, copies the next batch while it learns from this one


class OffPolicyAgent(Agent):
    """A subclass gives `slots`, `setup`, `update(batch)` and `estimate_value`.

    Each `Target` that `setup` makes follows its originals by itself.
    """

    Options: type[OffPolicyOptions] = OffPolicyOptions
    options: OffPolicyOptions
    _prefetcher: Prefetcher | None = None
    slots = Agent.slots | {"storage": Slot(Replay, lambda context: UniformReplay())}

    def update(self, batch: Batch) -> Tensor:
        """Takes one gradient step, and returns each row's absolute TD error.

        `batch.action` is in policy units, and `batch.reward` on the scale that the critic learns.
        `batch.obs` and `batch.next_obs` are for `actor.features`: a planner makes them histories.
        """
        return super().update(batch)

    def prior_experience(self) -> Iterable[Transitions]:
        """Episodes to start the replay with, as rows of env 0 that are checked and in time order.

        `train` asks, twice, if the replay has not had them: in a new agent, after `reset`, and
        after a save without the replay. They count for the normalisers and for export's checks.
        """
        return ()

    def record_target(self, y: Tensor, batch: Batch) -> None:
        """Now and then, logs the mean of the critic's targets (B,) and the largest |reward|."""
        if self.clock.updates % _GAUGE_EVERY == 0:
            self.record(value_target=y.mean().item(), peak_reward=batch.reward.abs().max().item())

    def check_options(self) -> None:
        super().check_options()
        self._backlog_limit = 32 * self.num_envs

    def explorer(self) -> Explore:
        actor, clock, act = self.actor, self.clock, Pilot(self.actor, self._memory).act
        noise, rng, codec = self._noise.draw, actor.distribution.rng, actor.action_codec
        random_until = 0 if self._fine_tuned else self.options.learning_starts
        self._prior.warn_of_overwriting(self._storage, self.target_steps - clock.steps)

        def explore(obs: Leaves, mask: Any, first: np.ndarray, env: Any = None) -> Any:
            if mask is not None:
                actor.masked = True
            if clock.steps >= random_until:
                return act(obs, noise(first, env), mask, first, env)[0], {}
            action = codec.decode(codec.uniform(rng, len(first), mask))
            if self._memory:
                act(obs, None, mask, first, env, instead=action)
            return action, {}

        return explore

    def absorb(self, transitions: Transitions) -> None:
        options, now = self.options, self.clock.steps
        self._observe(transitions)
        # Each of the rows is one step, so the schedule is the same for any number of envs.
        start = max(now - len(transitions), self._stored_since + options.learning_starts)
        self._learn_since(start, options.train_every, options.gradient_steps)

    def _observe(self, transitions: Transitions) -> None:
        if self.options.normalize_obs:
            self.actor.inputs.observe(self._storage.as_sampled(transitions))
        if self._curiosity:
            transitions = self._curiosity.watch(transitions, self._storage)
        if self._reward_scale:
            self._reward_scale.observe(transitions)

    def _replay_needs(self) -> dict[str, Any]:
        weighs = self.options.weight_by_duration
        return {"extras": {DURATION: (np.dtype(np.float32), ())}} if weighs else {}

    def _get_ready(self) -> None:
        self._prior.load_into(self)
        if not (self._prefetcher or why_no_prefetch(self.device, self.options, self.num_envs)):
            self._prefetcher = Prefetcher(self.device)
        self._targets = [part for part in self._learners().values() if isinstance(part, Target)]

    def _learn_offline(self) -> None:
        self._learn_since(self.clock.steps - self.num_envs, 1, 1)

    def _learn_since(self, start: int, train_every: int, gradient_steps: int) -> None:
        """Makes the updates that are due at the steps after `start`, and moves the targets."""
        options, now = self.options, self.clock.steps
        if self._prefetcher:
            self._prefetcher.expect((now // train_every - start // train_every) * gradient_steps)
        for step in range(start + 1, now + 1):
            if step % train_every == 0:
                for _ in range(gradient_steps):
                    self._update_once()
            if step % options.target_every == 0:
                for target in self._targets:
                    target.follow(options.tau)

    def _update_once(self) -> None:
        actor, storage = self.actor, self._storage
        size, ahead = self.options.batch_size, self._prefetcher
        batch = ahead.sample(storage, size) if ahead else storage.sample(size)
        codec = actor.action_codec
        taken = codec.flatten(batch.action)
        if self.device == "cpu":  # on arrays this small, NumPy takes a third of torch's time
            batch.action = torch.from_numpy(codec.encode([leaf.numpy() for leaf in taken]))
        else:
            batch.action = codec.encode(taken, Tensors(self.device))
        if self.options.weight_by_duration:
            drawn = storage.runs(batch.index.numpy(force=True), 0, 0).rows
            batch.weight = batch.weight * to_tensor(drawn.extras[DURATION], self.device)
        if actor.planner is not None:
            add_histories(batch, actor, storage)
        if self._curiosity:
            self._curiosity.add_to(batch, storage)
        if self._reward_scale:
            batch.reward = batch.reward / self._reward_scale.spread
        error, learned = self.run_update(self.update, batch)
        if self._rescores:
            if error is None:
                raise ConfigError(
                    f"{type(self).__name__}.update returned nothing, but {type(storage).__name__} "
                    "needs each row's absolute TD error. Return it, with shape (batch,)."
                )
            rescore(actor, storage, batch.index.numpy(force=True), error, learned)
