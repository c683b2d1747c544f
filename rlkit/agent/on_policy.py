"""What on-policy algorithms share: a rollout, its advantages, and epochs of minibatches."""

import warnings
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from rlkit.agent.core.base import Agent
from rlkit.agent.core.options import AgentOptions
from rlkit.agent.parts.advantages import Targets, find_targets
from rlkit.agent.parts.minibatch import Minibatch, Phase
from rlkit.agent.parts.on_policy_slots import ON_POLICY
from rlkit.agent.parts.rehearsal import Lesson, Rehearsal
from rlkit.agent.parts.sequences import Sequences, Steps
from rlkit.agent.parts.windows import rescore
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, Fraction, Positive
from rlkit.common.transitions import Transitions, successors
from rlkit.kernels.autograd import no_grad
from rlkit.rollout.collector import Explore
from rlkit.rollout.durations import DURATION
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.memory import Memory
from rlkit.xploit.policy import ActorCritic
from rlkit.xploit.storage import Replay
from rlkit.xploit.storage.rollout import RolloutStorage
from rlkit.xploit.text_pilot import pilot_for


class OnPolicyOptions(AgentOptions):
    num_steps: Count = 128  # per environment, in each rollout
    batch_size: Count | None = 256  # type: ignore[assignment]  # None is the whole rollout
    num_epochs: Count = 10
    num_rounds: Count | None = None  # that share the epochs; left out, 2 with a replay and else 1
    gae_lambda: Fraction = 0.95
    # With a replay as the storage:
    replay_ratio: Positive = 1.0  # replayed rows for each fresh one
    replay_length: Count = 16  # the most steps in a replayed sequence
    max_lag: Count = 8  # rows from more rollouts ago do not train the policy; for a scheduler too


class OnPolicyAgent(Agent):
    """A subclass gives `setup` and `update(minibatch)`.

    If `update` applies the minibatch's weights, set `slots = OnPolicyAgent.slots | OFF_POLICY`.
    """

    Options: type[OnPolicyOptions] = OnPolicyOptions
    options: OnPolicyOptions
    default_num_envs = 8
    _rollout: RolloutStorage  # the storage, unless that is a replay
    _was_off_policy = False  # whether it has ever had a replay or a scheduler
    _carried: Memory | None  # each env's memory where the rollout began
    _version: np.ndarray  # how many rollouts the policy has learned from, once for each env
    slots = ON_POLICY

    def update(self, batch: Minibatch) -> None:
        """Takes one gradient step."""
        super().update(batch)

    def phases(self) -> list[Phase]:
        """What is done with each rollout, in order."""
        return [(self.update, self.options.num_epochs)]

    def rewarded(self, rollout: Transitions) -> Transitions:
        """The rollout with the rewards to learn from, before any bonus."""
        return rollout

    def estimate_targets(self, rows: Transitions, successor: np.ndarray) -> Targets | None:
        """Targets of the algorithm's own, which may have more axes. None leaves them to GAE.

        `successor` has, for each row, the later row that continues its episode, or -1.
        """
        return None

    def after_rollout(self, rows: Transitions, returns: np.ndarray, memory: Memory | None) -> None:
        """Called after the phases. `memory` is the planner's where the rollout began."""

    @property
    def rollouts(self) -> int:
        """How many rollouts it has learned from, counting each swap of a network as one."""
        return int(self._version[0])

    def check_options(self) -> None:
        super().check_options()
        options = self.options
        self._backlog_limit = self._rollout_size = options.num_steps * self.num_envs
        if (options.num_rounds or 1) > 1 and self.slots["storage"].also is None:
            raise ConfigError(
                f"{type(self).__name__} cannot have num_rounds={options.num_rounds}: its update "
                "does not weight rows that an older policy chose. Leave it out."
            )
        if (options.num_rounds or 1) > options.num_epochs:
            raise ConfigError(
                f"num_rounds={options.num_rounds} cannot share num_epochs="
                f"{options.num_epochs}: each round needs an epoch. Raise num_epochs."
            )
        if "batch_size" in self._explicit and (options.batch_size or 0) > self._rollout_size:
            warnings.warn(
                f"batch_size={options.batch_size} is more than a rollout holds (num_steps "
                f"{options.num_steps} × num_envs {self.num_envs}), so a batch has "
                f"{self._rollout_size} rows.",
                RlkitWarning,
                stacklevel=3,
            )

    def check_modules(self) -> None:
        super().check_modules()
        lags = self.scheduler or self.options.num_actors
        idle = {"replay_ratio", "replay_length"} | (set() if lags else {"max_lag"})
        if idle & self._explicit and not isinstance(self.storage, Replay):
            fault = f"{min(idle & self._explicit)} would be ignored: the storage is no replay."
            if not self._was_off_policy:
                raise ConfigError(f"{fault} Call set(storage=HotColdReplay()), or leave it out.")
            warnings.warn(fault, RlkitWarning, stacklevel=3)

    def explorer(self) -> Explore:
        actor, pilot = self.actor, pilot_for(self.actor, self._memory)
        act, noise, keeps_value = pilot.act, self._noise.draw, self._keeps_value()

        def explore(obs: Leaves, mask: Any, first: np.ndarray, env: Any = None) -> Any:
            if mask is not None:
                actor.masked = True
            action, sample, log_prob = act(obs, noise(first, env), mask, first, env)
            version = self._version if env is None else self._version[: len(env)]
            extras = {"sample": sample, "log_prob": log_prob, "version": version}
            if keeps_value:
                with no_grad():
                    value = self.policy.value(to_tensor(pilot.features, self.device))
                extras["value"] = value.cpu().numpy()[:, 0]
            return action, extras

        return explore

    def _keeps_value(self) -> bool:
        """Whether to find values while acting, which spares a second pass through a CNN."""
        return (
            any(isinstance(part, CnnEncoder) for part in self.encoder.modules())
            and self.planner is None
            and type(self.policy) is ActorCritic
            and type(self).estimate_value is OnPolicyAgent.estimate_value
        )

    def absorb(self, transitions: Transitions) -> None:
        if self._meter:
            invalid = self._envs.obs.unflatten(transitions.next_obs)["invalid"]
            self._meter.invalid_actions += int(invalid.sum())
            self._meter.reward += float(transitions.reward.sum())
        if self._rollout is not self._storage:
            self._rollout.store(transitions)
        if len(self._rollout) < self._rollout_size:
            return
        rollout = self.rewarded(self._rollout.take())
        if self._curiosity:
            rollout = self._curiosity.watch(rollout, self._storage)
        if self._reward_scale:
            self._reward_scale.observe(rollout)
        if rollout.mask is not None:
            self._record_choices(rollout.mask)
        self._learn(rollout)
        if self._curiosity:
            self._curiosity.module.learn(rollout)
        self._version = self._version + 1
        # Only now, so that the policy stays the one that acted until its update begins.
        self.actor.inputs.observe(rollout.obs)

    def estimate_value(self, obs: Tree, mask: Tensor | None) -> Tensor:
        return self.actor.value(obs).squeeze(1)

    def _record_choices(self, mask: np.ndarray) -> None:
        """Logs the entropy of a policy that is uniform over the allowed actions."""
        starts = np.cumsum([0, *self._envs.action.mask_groups[:-1]])
        choices = np.add.reduceat(mask, starts, axis=1, dtype=np.int64)
        self.record(entropy_limit=float(np.log(choices).sum() / len(mask)))

    def _recent(self) -> range:
        """The policy's versions that are within the lag bound, up to its own."""
        return range(self.rollouts - self.options.max_lag, self.rollouts + 1)

    def _learn(self, rollout: Transitions) -> None:
        epochs, replays = self.options.num_epochs, self._rollout is not self._storage
        rounds = self.options.num_rounds or min(2 if replays else 1, epochs)
        carried, phases = self._carried, self.phases()
        for done in range(rounds):
            self._carried = carried and carried.copy()
            share = [(update, (count + done) // rounds) for update, count in phases]
            returns = self._round(self._lesson(rollout).by_duration(), share, moved=done > 0)
        self.after_rollout(rollout, returns[: len(rollout)], carried)

    def _targets(self, lesson: Lesson, steps: Steps, successor: np.ndarray, moved: bool) -> Targets:
        own = self.estimate_targets(lesson.rows, successor)
        return own or find_targets(self, lesson, steps, successor, self._recent(), moved)

    def _lesson(self, rollout: Transitions) -> Lesson:
        options, planner = self.options, self.actor.planner
        if not isinstance(self._storage, Replay):
            return Lesson(rollout, np.zeros(len(rollout), bool))
        count, lead = round(options.replay_ratio * len(rollout)), planner.span if planner else 0
        sizes = count, options.replay_length, lead
        return self._rehearsal.add(rollout, self._storage, *sizes, self._recent(), self._curiosity)

    def _round(self, lesson: Lesson, phases: list[Phase], moved: bool) -> np.ndarray:
        """Finds the lesson's targets with the networks as they are now. Returns the critic's."""
        rows, successor = lesson.rows, successors(lesson.rows)
        steps = Steps(self.actor, rows)
        if self._carried:
            parts = lesson.weight, successor, lesson.lead_in, self._carried
            steps = Sequences(self.actor, rows, *parts)
        targets = self._targets(lesson, steps, successor, moved)
        columns: list[Any] = [
            rows.extras["sample"],
            targets.log_prob,
            targets.advantage,
            targets.returns,
        ]
        columns += [rows.mask, lesson.weight, targets.policy_weight, targets.reference_log_prob]
        size = int(np.count_nonzero(~lesson.lead_in))
        count = -(-size // (self.options.batch_size or size))
        target_kl = getattr(self.options, "target_kl", None)
        for update, epochs in phases:
            passes = (steps.batches(columns, count, self._rollout.rng) for _ in range(epochs))
            batches: Iterator[Any] = chain.from_iterable(passes)
            if target_kl and update == self.update:
                batches = self._within(target_kl, batches)
            for chosen, obs, taken in batches:
                _, learned = self.run_update(update, Minibatch(obs, *taken))
                if lesson.index is not None and update == self.update:
                    index, error = lesson.index[chosen], np.abs(targets.advantage[chosen])
                    rescore(self.actor, self._storage, index, error, learned, index >= 0)
        return targets.returns

    def _within(self, target_kl: float, batches: Iterator[Any]) -> Iterator[Any]:
        """The batches, until an update finds the policy too far from the one that acted."""
        for batch in batches:
            kls = self._stats.kls = []
            yield batch
            self._stats.kls = None
            if not kls:
                raise ConfigError(
                    f"target_kl goes by approx_kl, which {type(self).__name__}'s update does not "
                    "record. Call self.record(approx_kl=...) in it, or leave target_kl out."
                )
            if max(kls) > 1.5 * target_kl:  # the margin of Stable-Baselines3 and Spinning Up
                return

    # The agent's own state.

    def _replay_needs(self) -> dict[str, Any]:
        floats, width = np.dtype(np.float32), self._envs.action.width
        extras: dict[str, Any] = {"sample": (floats, (width,)), "log_prob": (floats, ())}
        extras["version"] = np.dtype(np.int64), ()
        if self.options.weight_by_duration:
            extras[DURATION] = floats, ()
        return {"extras": extras, "fresh_rows": (self.options.max_lag + 1) * self._rollout_size}

    def _installed(self, afresh: bool, same_actor: bool) -> None:
        super()._installed(afresh, same_actor)
        if afresh:
            self._version, self._rehearsal = np.zeros(self.num_envs, np.int64), Rehearsal()
        elif not same_actor:
            self._version = self._version + 1
        if not same_actor:  # an unfinished rollout belongs to the policy that has gone
            self._carried = Memory(self.actor, self.num_envs) if self.actor.planner else None
        self._was_off_policy |= bool(self.scheduler) or isinstance(self._storage, Replay)
        unfinished = list(self._rollout.contents()) if same_actor else []
        if isinstance(self._storage, RolloutStorage):
            self._rollout = self._storage
        elif not same_actor or self._rollout.context is not self._assembly.context:
            self._rollout = RolloutStorage().bind(self._assembly.context)
        if not len(self._rollout):
            for rows in unfinished:
                self._rollout.store(rows)

    def _own_state(self) -> dict[str, Any]:
        return super()._own_state() | {
            "version": self.rollouts,
            "rehearsal": self._rehearsal.state_dict(),
            "carried": self._carried.state_dict() if self._carried else None,
            "rollout": None if self._rollout is self._storage else self._rollout.state_dict(),
        }

    def _load_own_state(self, state: Mapping[str, Any]) -> None:
        super()._load_own_state(state)
        self._was_off_policy = True  # its options were accepted when it was trained
        self._version = np.full(self.num_envs, int(state["version"]))
        self._rehearsal.load_state_dict(state["rehearsal"])
        if self._carried:
            self._carried.load_state_dict(state["carried"])
        if self._rollout is not self._storage:
            self._rollout.load_state_dict(state["rollout"])
