"""The goals in an observation, and the functions with which an env judges them."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv

from rlkit.common.codec import Codec, Leaves
from rlkit.common.errors import EnvError, RlkitError, RlkitWarning, SpaceError
from rlkit.common.transitions import Transitions
from rlkit.env.layers import layers
from rlkit.env.source import EnvSource

#: Takes the achieved goal, the desired goal and an info.
GoalFunction = Callable[[Any, Any, Any], Any]


class Goals:
    """Where an observation's leaves hold its goals."""

    def __init__(self, obs: Codec, owner: str) -> None:
        parts = obs.space.spaces if isinstance(obs.space, spaces.Dict) else {}
        if not {"achieved_goal", "desired_goal"} <= parts.keys():
            raise SpaceError(
                f"{owner} needs a Dict observation with the keys 'achieved_goal' and "
                f"'desired_goal', but it is {obs}. Use UniformReplay."
            )
        self.achieved_at, self.desired_at = (
            [index for index, leaf in enumerate(obs.leaves) if leaf.path[0] == key]
            for key in ("achieved_goal", "desired_goal")
        )
        self.codec, wanted = Codec(parts["achieved_goal"]), Codec(parts["desired_goal"])
        if not self.codec.same_layout(wanted) or not all(
            np.can_cast(source.dtype, target.dtype, "same_kind")
            for source, target in zip(self.codec.leaves, wanted.leaves, strict=True)
        ):
            raise SpaceError(
                f"{owner} puts achieved goals in the place of desired ones, but {self.codec} does "
                f"not fit {wanted}. Give both the same space."
            )

    def achieved(self, obs: Leaves) -> Leaves:
        return [obs[index] for index in self.achieved_at]

    def desired(self, obs: Leaves) -> Leaves:
        return [obs[index] for index in self.desired_at]


class Referee:
    """Says what steps would have paid under other goals, and whether they would have ended.

    `ends` is `compute_terminated`; or whether reaching a goal ends an episode; or None if unknown.
    """

    def __init__(
        self, goals: Goals, reward: GoalFunction, ends: GoalFunction | bool | None
    ) -> None:
        self._goals, self._in_doubt = goals, ends is None
        self._reward = _Batched("compute_reward", reward, goals.codec)
        self._ends: Callable[[Leaves, Leaves], np.ndarray] | None = self._succeeds if ends else None
        if callable(ends):
            self._ends = _Batched("compute_terminated", ends, goals.codec)

    def judge(self, steps: Transitions, desired: Leaves) -> tuple[np.ndarray, np.ndarray]:
        """Each step's reward and termination, had it aimed at its row of `desired`."""
        achieved, ended = self._goals.achieved(steps.next_obs), steps.terminated.copy()
        if self._ends is not None:
            # An end that the old goal did not cause, such as a fall, stays under any goal.
            ended[steps.terminated] = self._ends(*self._own_goals(steps, ended)) == 0
            ended |= self._ends(achieved, desired) != 0
        elif self._in_doubt and self._succeeds(*self._own_goals(steps, ended)).any():
            self._in_doubt = False
            warnings.warn(
                "An episode ended as it reached its goal, but the env has no compute_terminated, "
                "so steps keep their ends under new goals. Give HindsightReplay "
                "ends_on_success=True, or False if that was chance.",
                RlkitWarning,
                stacklevel=2,
            )
        return self._reward(achieved, desired), ended

    def check(self, steps: Transitions) -> None:
        """Warns if `compute_reward` does not give what the steps were paid."""
        computed = self._reward(*self._own_goals(steps, slice(None)))
        if (differs := ~np.isclose(computed, steps.reward, rtol=1e-3, atol=1e-4)).any():
            warnings.warn(
                f"compute_reward gives {computed[differs][0]:g} for a step that paid "
                f"{steps.reward[differs][0]:g}, so relabelled rows learn another reward than the "
                "rest. Remove any wrapper that changes rewards or goals, or give HindsightReplay "
                "a compute_reward that agrees with it.",
                RlkitWarning,
                stacklevel=2,
            )

    def _succeeds(self, achieved: Leaves, desired: Leaves) -> np.ndarray:
        """Whether the reward is as high as it is for being exactly at the goal."""
        return self._reward(achieved, desired) >= self._reward(desired, desired)

    def _own_goals(self, steps: Transitions, rows: np.ndarray | slice) -> tuple[Leaves, Leaves]:
        goals, obs = self._goals, steps.next_obs
        return [x[rows] for x in goals.achieved(obs)], [x[rows] for x in goals.desired(obs)]


class _Batched:
    """Gives one number for each pair of goals, whether or not `function` takes batches.

    Many do not: Gymnasium-Robotics' `compute_terminated` gives one bool whatever it is given.
    """

    def __init__(self, name: str, function: GoalFunction, goal: Codec) -> None:
        self._name, self._function, self._goal = name, function, goal
        self._batches: bool | None = None

    def __call__(self, achieved: Leaves, desired: Leaves) -> np.ndarray:
        rows = len(achieved[0])
        if not rows:
            return np.zeros(0)
        if self._batches is None:
            self._batches = self._takes_batches(achieved, desired)
        try:
            values = (self._together if self._batches else self._singly)(achieved, desired)
        except RlkitError:
            raise
        except Exception as error:
            raise EnvError(
                f"{self._name} raised {error!r}. It gets two goals and an empty info, as infos are "
                "not stored. Put whatever it needs in the goals."
            ) from error
        if values.size != rows or not np.isfinite(values).all():
            raise EnvError(
                f"{self._name} must give one finite number for each pair of goals, but for {rows} "
                f"it gave {values!r:.80}."
            )
        return values.reshape(rows)

    def _takes_batches(self, achieved: Leaves, desired: Leaves) -> bool:
        """Tries more rows than any axis of a goal has, so that neither passes for the other."""
        rows = np.zeros(1 + max(max((1, *leaf.shape)) for leaf in self._goal.leaves), np.int64)
        try:
            values = self._together([x[rows] for x in achieved], [x[rows] for x in desired])
        except Exception:
            return False
        return values.shape in ((len(rows),), (len(rows), 1))

    def _together(self, achieved: Leaves, desired: Leaves) -> np.ndarray:
        tree, rows = self._goal.unflatten, len(achieved[0])
        return np.asarray(self._function(tree(achieved), tree(desired), [{}] * rows), np.float64)

    def _singly(self, achieved: Leaves, desired: Leaves) -> np.ndarray:
        row, rows = self._goal.row, range(len(achieved[0]))
        values = [self._function(row(achieved, i), row(desired, i), {}) for i in rows]
        return np.array(values, np.float64)


def find_method(source: EnvSource, name: str) -> Callable[..., Any] | None:
    """The outermost layer's method of that name. It must depend on nothing but its arguments."""
    stack, vector = source._layers_in_use(), source.vector
    if not stack or (vector is not None and isinstance(vector.unwrapped, AsyncVectorEnv)):
        with source.fresh() as env:  # those in use are closed, or in other processes
            stack += layers(env)
    for layer in stack:
        method = getattr(layer, name, None)
        if callable(method) and not getattr(method, "__isabstractmethod__", False):
            return method
    return None
