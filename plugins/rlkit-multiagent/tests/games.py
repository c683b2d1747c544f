"""Tiny parallel envs whose values are known."""

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

SPREAD = "pettingzoo/mpe2/simple_spread_v4"


def small(cls, env, **options):
    """An agent that updates within a few dozen steps."""
    quick = {"num_envs": 2, "num_steps": 8, "num_epochs": 2, "batch_size": 8, "hidden": (16,)}
    return cls(env, **quick | options)


def learner(cls, env, **options):
    """One that solves these games in a thousand steps or so."""
    quick = {"num_envs": 4, "num_steps": 16, "num_epochs": 4, "batch_size": 64, "lr": 0.02}
    return small(cls, env, **quick | options)


def same(a, b):
    a, b = (x if isinstance(x, dict) else x.state_dict() for x in (a, b))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def vector(*values):
    return np.array(values, np.float32)


class Game(ParallelEnv):
    """Unless a subclass says otherwise: two agents, one step, nothing to see and no reward."""

    metadata = {"replayable": True}  # noqa: RUF012
    possible_agents = ("agent_0", "agent_1")

    def observation_space(self, agent):
        return spaces.Box(-100, 100, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = [agent for agent in self.possible_agents if self.joins(agent) == 0]
        self.draw()
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(a).contains(actions[a]) for a in actions)
        rewards = {agent: self.reward(agent, actions) for agent in self.agents}
        self.time += 1
        self.draw()
        seen = self.agents + [a for a in self.possible_agents if self.joins(a) == self.time]
        leaving = {agent: self.time == self.leaves(agent) for agent in seen}
        self.agents = [agent for agent in seen if not leaving[agent]]
        return (
            {agent: self.observe(agent) for agent in seen},
            rewards,
            {agent: leaving[agent] and not self.is_cut(agent) for agent in seen},
            {agent: leaving[agent] and self.is_cut(agent) for agent in seen},
            {agent: self.info(agent) for agent in seen},
        )

    def draw(self):
        self.cues = dict(zip(self.possible_agents, self.rng.integers(2, size=9), strict=False))

    def observe(self, agent):
        return vector(1)

    def info(self, agent):
        return {}

    def reward(self, agent, actions):
        return 0.0

    def joins(self, agent):
        return 0

    def leaves(self, agent):
        return 1

    def is_cut(self, agent):
        return False


class Shifts(Game):
    """Each gets its wage for every step of its shift, and sees the time. `ghost` never comes."""

    possible_agents = ("dies", "cut", "late", "ghost")
    SHIFTS = {"dies": (0, 2), "cut": (0, 3), "late": (1, 5), "ghost": (99, 100)}  # noqa: RUF012
    WAGES = {"dies": 1.0, "cut": 2.0, "late": -3.0}  # noqa: RUF012

    def __init__(self, truncates=True, clock=True):
        self.truncates, self.clock = truncates, clock

    def observe(self, agent):
        return vector(10 + self.time if self.clock or agent != "cut" else 10)

    def reward(self, agent, actions):
        return self.WAGES[agent]

    def joins(self, agent):
        return self.SHIFTS[agent][0]

    def leaves(self, agent):
        return self.SHIFTS[agent][1]

    def is_cut(self, agent):
        return self.truncates and agent == "cut"


class Opposites(Game):
    """They see the same, and each is paid for choosing its own number."""

    def reward(self, agent, actions):
        return float(actions[agent] == int(agent[-1]))


class Secret(Game):
    """Each sees its own coin, and is paid the other's."""

    def observe(self, agent):
        return vector(self.cues[agent])

    def reward(self, agent, actions):
        return float(sum(self.cues.values()) - self.cues[agent])


class StateSecret(Game):
    """The pay is a coin that only the global state shows."""

    state_space = spaces.Box(0, 1, (1,))

    def state(self):
        return vector(self.cues["agent_0"])

    def reward(self, agent, actions):
        return float(self.cues["agent_0"])


class Mixed(Game):
    """One names its cue and the other steers to it, from spaces that differ."""

    possible_agents = ("speaker", "driver")

    def observation_space(self, agent):
        if agent == "speaker":
            return spaces.Discrete(2)
        return spaces.Dict(cue=spaces.Box(-100, 100, (2,)), gear=spaces.Discrete(3))

    def action_space(self, agent):
        return spaces.Discrete(2) if agent == "speaker" else spaces.Box(0, 4, (1,))

    def observe(self, agent):
        cue = self.cues[agent]
        return cue if agent == "speaker" else {"cue": vector(50 + cue, 7), "gear": 1}

    def reward(self, agent, actions):
        if agent == "speaker":
            return float(actions[agent] == self.cues[agent])
        return -abs(float(actions[agent][0]) - (1 + 2 * self.cues[agent]))


class Masked(Game):
    """The larger move pays more, but the cue forbids move 1 or 2. agent_1 leaves first."""

    def __init__(self, where="obs"):
        self.where = where

    def observation_space(self, agent):
        own = super().observation_space(agent)
        masked = spaces.Dict(observation=own, action_mask=spaces.MultiBinary(3))
        return masked if self.where == "obs" else own

    def action_space(self, agent):
        return spaces.Discrete(3)

    def mask(self, agent):
        return (np.arange(3) != 1 + self.cues[agent]).astype(np.int8) * (agent in self.agents)

    def observe(self, agent):
        own = vector(self.time)
        return {"observation": own, "action_mask": self.mask(agent)} if self.where == "obs" else own

    def info(self, agent):
        return {"action_mask": self.mask(agent)} if self.where == "info" else {}

    def reward(self, agent, actions):
        assert self.mask(agent)[actions[agent]]
        return float(actions[agent])

    def leaves(self, agent):
        return 3 if agent == "agent_0" else 2
