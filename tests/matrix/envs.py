"""The matrix's env. It is apart so that worker processes need not import torch."""

import zlib

import numpy as np

from tests.envs import Spaces


class Resumable(Spaces):
    def state_dict(self):
        return {"t": self.t, "rng": self.np_random.bit_generator.state, "mask": self.allowed()}

    def load_state_dict(self, state):
        self.t, self.mask = int(state["t"]), state["mask"]
        self.np_random.bit_generator.state = state["rng"]

    def step(self, action):
        # What follows depends on the action, or episodes from one seed would all tie in GRPO.
        self.np_random.bit_generator.advance(zlib.crc32(str(action).encode()))
        obs, reward, *rest = super().step(action)
        if "desired_goal" in getattr(obs, "keys", tuple)():
            reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {})
        return obs, float(reward), *rest

    def allowed(self):
        return getattr(self, "mask", None)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.linalg.norm(achieved_goal - desired_goal, axis=-1)
