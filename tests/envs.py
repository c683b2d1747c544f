"""Tiny environments whose right answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes 100 × episode + step, pays 1, and ends after `length` steps by `end`."""

    def __init__(self, length=2, end="truncated"):
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.length, self.end = length, end
        self.episode, self.t = -1, 0

    def observe(self):
        return np.array([100 * self.episode + self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        over = self.t >= self.length
        ends = over and self.end == "terminated", over and self.end == "truncated"
        return self.observe(), 1.0, *ends, {}


class Spaces(gym.Env):
    """Random observations from any space. Fails on an action that is illegal or masked."""

    def __init__(self, observation_space=None, action_space=None, length=5, masked=False):
        default = spaces.Box(-1, 1, (3,), np.float32)
        self.observation_space = default if observation_space is None else observation_space
        self.action_space = spaces.Discrete(3) if action_space is None else action_space
        self.length, self.masked = length, masked
        self.actions = []

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        if not self.masked:
            return self.observation_space.sample(), {}
        n = int(self.action_space.n)
        self.mask = self.np_random.random(n) < 0.4
        self.mask[self.np_random.integers(n)] = True
        return self.observation_space.sample(), {"action_mask": self.mask.astype(np.int8)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        assert self.action_space.contains(action), action
        assert not self.masked or self.mask[action - self.action_space.start], action
        self.actions.append(action)
        self.t += 1
        obs, info = self.observe()
        return obs, float(self.np_random.random()), False, self.t >= self.length, info
