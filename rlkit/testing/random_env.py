"""An env with any spaces, for modules that bring none of their own."""

import copy
import zlib
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlkit.common.codec import Codec

_GOALS = {"achieved_goal", "desired_goal"}


class RandomEnv(gym.Env):
    """Random observations and rewards that depend on the actions so far. It resumes exactly.

    Episodes last up to `length` steps, and some end by termination. With `masked`, some Discrete
    actions are not allowed. It raises ValueError on such an action, or on one outside its space.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        length: int = 7,
        masked: bool = False,
    ) -> None:
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space
        self._length, self._masked, self._actions = length, masked, Codec(action_space)
        self._steps, self._mask = 0, np.ones(0, bool)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        space: Any = self.action_space
        if not space.contains(action):
            raise ValueError(f"The action {action!r} is not in {space}.")
        if self._masked and not self._mask[action - space.start]:
            raise ValueError(f"The action {action} is not allowed by the mask {self._mask}.")
        taken = b"".join(leaf.tobytes() for leaf in self._actions.stack([action]))
        seed = int(self.np_random.integers(2**31)), zlib.crc32(taken)
        self.np_random = np.random.default_rng(seed)
        self._steps += 1
        (obs, info), reward = self._observe(), self.np_random.random()
        if isinstance(obs, dict) and obs.keys() >= _GOALS:
            reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info)
        terminated = self._steps > 2 and self.np_random.random() < 0.1
        return obs, float(reward), terminated, self._steps >= self._length, info

    def compute_reward(self, achieved_goal: Any, desired_goal: Any, info: Any) -> Any:
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "mask": self._mask, "rng": self.np_random.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._steps, self._mask = int(state["steps"]), state["mask"]
        self.np_random.bit_generator.state = state["rng"]

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        if not self._masked:
            return self.observation_space.sample(), {}
        space: Any = self.action_space
        self._mask = self.np_random.random(space.n) < 0.7
        self._mask[self.np_random.integers(space.n)] = True
        return self.observation_space.sample(), {"action_mask": self._mask.astype(np.int8)}
