"""Tiny envs whose right answers are known, and ways to compare what comes of them."""

import warnings

import gymnasium as gym
import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer

SMALL = {"hidden": (16,), "batch_size": 8}
LURE = 0.4


class Fork(gym.Env):
    """Stopping at once pays LURE. Going on pays 1, but only if the next action goes on too."""

    def __init__(self, continuous=False):
        self.observation_space = spaces.Discrete(3)
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        goes = bool(np.all(action > 0))
        if self.place == 0 and goes:
            self.place = 1
            return 1, 0.0, False, False, {}
        return 2, float(goes) if self.place else LURE, True, False, {}


class Anything(gym.Env):
    """Random observations, three steps an episode. With `masked`, action 0 is never allowed."""

    def __init__(self, observation_space=None, action_space=None, masked=False):
        self.observation_space = observation_space or spaces.Box(-1, 1, (2,))
        self.action_space = action_space or spaces.Box(-1, 1, (1,))
        self.info = {"action_mask": np.arange(self.action_space.n) > 0} if masked else {}

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), self.info

    def step(self, action):
        assert self.action_space.contains(action)
        self.steps += 1
        return self.observation_space.sample(), 1.0, False, self.steps == 3, self.info


class Untouchable(Anything):
    def reset(self, **_):
        raise AssertionError("The env was played.")


def by_minari(name, *episodes, env=None):
    """A data set that Minari itself writes. An episode is the fields that differ from these."""
    usual = {
        "observations": np.zeros((3, 2), np.float32),
        "actions": np.zeros((2, 1), np.float32),
        "rewards": [1.0, 1.0],
        "terminations": [False, False],
        "truncations": [False, True],
    }
    env = env or Anything()
    with warnings.catch_warnings(action="ignore"):
        return minari.create_dataset_from_buffers(
            name,
            [EpisodeBuffer(**usual | episode) for episode in episodes],
            observation_space=env.observation_space,
            action_space=env.action_space,
        ).id


def episodes_of(dataset):
    fields = ("observations", "actions", "rewards", "terminations", "truncations")
    return [[getattr(e, name).tolist() for name in fields] for e in minari.load_dataset(dataset)]


def same_weights(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(ours[name].equal(theirs[name]) for name in ours)
