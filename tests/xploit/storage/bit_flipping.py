"""The bit-flipping task of Andrychowicz et al. 2017."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Bits(gym.Env):
    """Each action flips one bit. A step pays −1, or 0 and ends if the bits are then the goal's."""

    metadata = {"replayable": True}  # noqa: RUF012

    def __init__(self, bits=4):
        self.bits, self.action_space = bits, spaces.Discrete(bits)
        self.observation_space = spaces.Dict(
            achieved_goal=spaces.MultiBinary(bits), desired_goal=spaces.MultiBinary(bits)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.steps += 1
        done = bool((self.state == self.goal).all())
        return self._observe(), done - 1.0, done, self.steps >= self.bits, {"is_success": done}

    def _observe(self):
        return {"achieved_goal": self.state.copy(), "desired_goal": self.goal.copy()}


class BitFlipping(Bits):
    def compute_reward(self, achieved, desired, info):
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all(-1)
