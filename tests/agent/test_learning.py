"""Every agent learns, in a few seconds, what acting at random or on the nearest reward cannot."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rlkit
from rlkit import Linear
from rlkit.agent import OnPolicyAgent
from rlkit.xploit.encoder import TassaCnnEncoder
from tests.deploy.matrix import numeric

SIDE = 20


class Door(gym.Env):
    """A cue shows which way to go, as a sign or as a bright half of a picture.

    The wrong way pays 0.2 at once. The right way pays 1, but one step later.
    """

    def __init__(self, continuous, pixels):
        image = spaces.Box(0, 255, (1, SIDE, SIDE), np.uint8)
        self.observation_space = image if pixels else spaces.Box(-1, 1, (2,))
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.continuous, self.pixels = continuous, pixels

    def observe(self):
        if not self.pixels:
            return np.array([self.cue, self.cue == 0], np.float32)
        image = self.np_random.integers(0, 64, (1, SIDE, SIDE), np.uint8)
        image[:, self.cue * (np.arange(SIDE) - SIDE / 2) > 0] += 191
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.choice([-1, 1])
        return self.observe(), {}

    def step(self, action):
        way = action[0] if self.continuous else 2 * action - 1
        reward = 1.0 if self.cue == 0 else 0.0 if way * self.cue > 0 else 0.2
        self.cue = 0
        return self.observe(), reward, reward > 0, False, {}


CONTINUOUS = {"sac", "ddpg", "td3", "drqv2"}
ON_PIXELS = {"drac", "drdaac", "drqv2"}
CASES = [(name, {}) for name in numeric("agent")] + [
    *(("dqn", {"policy": f"{kind}_q_network"}) for kind in ("dueling", "quantile")),
    ("dqn", {"policy": {"name": "categorical_q_network", "low": 0, "high": 1, "atoms": 11}}),
    ("ppo", {"distribution": "state_dependent"}),
    ("sac", {"distribution": "squashed_state_dependent"}),
    ("td3", {"distribution": "truncated_normal_noise"}),
]


@pytest.mark.parametrize(("name", "modules"), CASES, ids=str)
def test_it_learns_to_wait_for_the_larger_reward(name, modules):
    cls, pixels = rlkit.registry.get("agent", name), name in ON_PIXELS
    options = {"hidden": (32,), "lr": 1e-3 if pixels else 1e-2, "scheduler": None, **modules}
    if issubclass(cls, OnPolicyAgent):
        steps, options = (
            640,
            {"num_steps": 8, "num_epochs": 1 if name in ("a2c", "impala") else 3} | options,
        )
        options |= {key: 2 for key in ("aux_every", "value_epochs") if hasattr(cls.Options, key)}
    else:
        steps = 400
        options |= {"learning_starts": 200, "batch_size": 32, "n_step": 1, "tau": 0.1}
        options |= {"target_every": 2}
    if name in ("ddpg", "td3"):  # more, and tanh saturates before the critic knows the way
        options["lr"] = 3e-3
    if pixels:
        options["encoder"] = TassaCnnEncoder(feature_dim=None)
    if name == "drqv2":
        options |= {"train_every": 1, "distribution": {"sigma": Linear(1, 0.2, steps=steps)}}
    if name == "impala":  # asynchronous runs differ, so it gets many times the steps that it needs
        steps, options = 4_000, options | {"scheduler": "fifo", "num_workers": 1, "lr": 5e-3}
    continuous = name in CONTINUOUS or "distribution" in modules
    with cls(lambda: Door(continuous, pixels), **options) as agent:
        agent.train(steps)
        assert agent.eval(20).mean_return == 1  # at random it is 0.6
