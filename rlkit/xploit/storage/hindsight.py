"""Hindsight experience replay (Andrychowicz et al. 2017)."""

from typing import Any, Literal, NoReturn

import numpy as np
import torch
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context, Module
from rlkit.common.options import Count, Fraction, Positive
from rlkit.common.transitions import Transitions
from rlkit.env.goals import GoalFunction, Goals, Referee
from rlkit.xploit.storage.ring_replay import Capacity, RingReplay


class HindsightReplay(RingReplay):
    """Samples evenly, and retells most transitions as if a goal that was reached had been the aim.

    Only `sample` relabels. The rows held, and every other way of reading them, stay as they were.

    Args:
        strategy: Where in the row's episode the new goal was reached: at its step or a later one
            ("future"), at the last one held ("final"), or at any ("episode").
        k: Relabelled rows for each one that keeps its goal.
        horizon: The most steps between a row and its new goal.
        compute_reward: Takes the place of the env's method, as `compute_terminated` does.
        ends_on_success: Whether reaching a goal ends an episode, in place of `compute_terminated`.

    The other options are UniformReplay's.
    """

    relabels = True

    def __init__(
        self,
        capacity: Capacity = 1_000_000,
        *,
        strategy: Literal["future", "final", "episode"] = "future",
        k: Positive = 4,
        horizon: Count | None = None,
        compute_reward: GoalFunction | None = None,
        compute_terminated: GoalFunction | None = None,
        ends_on_success: bool | None = None,
        n_step: Count | None = None,
        gamma: Fraction | None = None,
        frame_stack: Count | None = None,
    ) -> None:
        self.capacity, self.strategy, self.k = capacity, strategy, k
        self.horizon, self.ends_on_success = min(horizon or capacity, capacity), ends_on_success
        if compute_terminated is not None and ends_on_success is not None:
            raise ConfigError(
                "HindsightReplay has compute_terminated and ends_on_success, which say the same "
                "thing in two ways. Give one."
            )
        given = {"compute_reward": compute_reward, "compute_terminated": compute_terminated}
        self.config |= {name: _Supplied.of(name, f) for name, f in given.items() if f is not None}

    def setup(self, context: Context) -> None:
        if context.fresh_rows:
            raise ConfigError(
                "HindsightReplay changes the goals of rows, but an on-policy agent needs those "
                "that its policy acted on. Use an off-policy agent, such as DQN or SAC."
            )
        self._goals = Goals(context.obs, "HindsightReplay")
        if context.frame_stack and self.config["compute_reward"] is None:
            raise ConfigError(
                "The env's frame stack stacks its goals too, which its compute_reward does not "
                "expect. Stack only the other keys, or give HindsightReplay a compute_reward."
            )
        self._make_referee()  # for its refusal: a loaded agent has no env until it trains
        self._referee: Referee | None = None
        super().setup(context)

    def sample(self, batch_size: int) -> Batch:
        with self._lock:
            batch = super().sample(batch_size)
            serials = batch.index.numpy(force=True)
            if self._referee is None:
                self._referee = self._make_referee()
                self._referee.check(self._rows(serials))
            chosen = np.flatnonzero(self.rng.random(len(serials)) < self.k / (self.k + 1))
            if len(chosen):
                self._relabel(batch, chosen, serials[chosen])
        return batch

    def as_sampled(self, rows: Transitions) -> Leaves:
        """Each row with its own goal, and again with the one that it reached."""
        retold = list(rows.obs)
        reached = self._goals.achieved(rows.next_obs)
        for index, leaf in zip(self._goals.desired_at, reached, strict=True):
            retold[index] = leaf
        return [np.concatenate(pair) for pair in zip(rows.obs, retold, strict=True)]

    def update(self, index: Any, priority: Any) -> NoReturn:
        """Refused: priorities would have no effect."""
        raise ConfigError(
            "HindsightReplay was given priorities, but samples every row evenly. "
            "Leave out the call to update."
        )

    def _relabel(self, batch: Batch, chosen: np.ndarray, serials: np.ndarray) -> None:
        """Gives the `chosen` rows new goals, and the n-step transitions that follow from them."""
        assert self._referee is not None
        goal, window = self._choose(serials)
        held = window >= 0
        steps = self._rows(window[held])
        owners = np.nonzero(held)[0]
        reward, ended = np.zeros(held.shape), np.zeros(held.shape, bool)
        reward[held], ended[held] = self._referee.judge(steps, [leaf[owners] for leaf in goal])

        taken = held & (ended.cumsum(1) == ended)  # up to the first end, and that step too
        length, batch.steps = taken.sum(1), np.full(len(batch), self.n_step)
        batch.steps[chosen] = length
        last = np.searchsorted(owners, np.arange(len(chosen))) + length - 1  # in `steps`
        _put(batch.reward, chosen, (reward * taken * self.gamma ** np.arange(self.n_step)).sum(1))
        _put(batch.discount, chosen, self.gamma**length * ~ended.any(1))
        obs, next_obs = map(self.context.obs.flatten, (batch.obs, batch.next_obs))
        for tensor, leaf in zip(next_obs, steps.next_obs, strict=True):
            _put(tensor, chosen, leaf[last])
        if batch.next_mask is not None and steps.next_mask is not None:
            _put(batch.next_mask, chosen, steps.next_mask[last])
        for index, leaf in zip(self._goals.desired_at, goal, strict=True):
            _put(obs[index], chosen, leaf)
            _put(next_obs[index], chosen, leaf)

    def _choose(self, serials: np.ndarray) -> tuple[Leaves, np.ndarray]:
        """Each row's new goal; and its `n_step` steps, with −1 where its episode has no more."""
        before = self.horizon if self.strategy == "episode" else 0
        runs, earlier, later = self._ring.walk(serials, before, max(self.horizon, self.n_step - 1))
        own = (earlier + 1 + later).cumsum() - later - 1  # where each row lies in `runs`
        reach = np.minimum(later, self.horizon)
        offset = reach if self.strategy == "final" else self.rng.integers(-earlier, reach + 1)
        next_obs = self._name(self._gather(runs[own + offset], 1)[0])[3]
        ahead = np.arange(self.n_step)
        window = np.where(ahead <= later[:, None], runs.take(own[:, None] + ahead, mode="clip"), -1)
        return self._goals.achieved(next_obs), window

    def _make_referee(self) -> Referee:
        def find(name: str) -> GoalFunction | None:
            return self.config[name] or self.context.env_method(name)

        reward = find("compute_reward")
        if reward is None:
            raise ConfigError(
                "HindsightReplay needs compute_reward(achieved_goal, desired_goal, info) to reward "
                "new goals, but has no env with that method. Add it to the env, or give "
                "HindsightReplay(compute_reward=...)."
            )
        ends = find("compute_terminated") if self.ends_on_success is None else self.ends_on_success
        return Referee(self._goals, reward, ends)


class _Supplied(Module):
    """A user's function. As it has no registered name, `rlkit.load` asks for the replay again."""

    kind = "storage"

    def __init__(self, function: GoalFunction) -> None:
        self.function = function

    @staticmethod
    def of(name: str, given: Any) -> "_Supplied":
        if not callable(given):
            raise ConfigError(
                f"HindsightReplay's {name} must be a function of (achieved_goal, desired_goal, "
                f"info), but got {given!r}."
            )
        return given if isinstance(given, _Supplied) else _Supplied(given)

    def __call__(self, achieved: Any, desired: Any, info: Any) -> Any:
        return self.function(achieved, desired, info)

    def summary(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


def _put(tensor: Tensor, rows: np.ndarray, values: np.ndarray) -> None:
    if tensor.is_cpu:
        tensor.numpy()[rows] = values
    else:
        tensor[torch.from_numpy(rows)] = torch.from_numpy(values).to(tensor)
