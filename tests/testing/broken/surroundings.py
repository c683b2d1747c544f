"""Agents, envs, loggers and exporters."""

import json
import random
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rlkit.agent import PPO
from rlkit.run import Logger
from tests.testing.broken import breaks


@breaks("agent", "config", "The option shaping is .* cannot be saved")
class TakesASet(PPO):
    class Options(PPO.Options):
        shaping: Any = frozenset()


@breaks("agent", "acts", r"The action .* is not in Discrete\(3, start=1\)")
class CountsFromTen(PPO):
    def act(self, obs, **how):
        return super().act(obs, **how) + 10


@breaks("agent", "evaluates", "In training after eval.*draws from it")
class EvaluatesWithItsOwnGenerator(PPO):
    def eval(self, *args, **how):
        self.distribution.rng.random()
        return super().eval(*args, **how)


@breaks("agent", "resets", r"after reset\(\).*Make it in `setup`")
class WarmsUpOnce(PPO):
    seen = 0

    def update(self, batch):
        self.seen += 1
        if self.seen > 2:
            super().update(batch)


@breaks("agent", "trains", "updates, no weight has changed. No optimiser")
class NeverSteps(PPO):
    def update(self, batch):
        pass


@breaks("agent", "trains", "0 updates.*Give steps=", num_steps=64)
class StartsLate(PPO):
    pass


@breaks("agent", "resumes", "In two calls of train.*starts anew")
class DecaysInEachCall(PPO):
    def train(self, *args, **how):
        with torch.no_grad():
            next(self.policy.parameters()).mul_(0.9)
        return super().train(*args, **how)


class Walk(gym.Env):
    observation_space, action_space = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.uniform(-1, 1, 1).astype(np.float32), 0
        return self.place, {}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        return self.place, float(self.place[0]), False, self.steps == 8, {}

    def state_dict(self):
        return {"place": self.place, "steps": self.steps, "rng": self.np_random.bit_generator.state}

    def load_state_dict(self, state):
        self.place, self.steps = state["place"], state["steps"]
        self.np_random.bit_generator.state = state["rng"]


@breaks("env", "spaces", "step gave .* which is not in Box.*bounds")
class LeavesItsSpace(Walk):
    observation_space = spaces.Box(-1, 1, (1,))


@breaks("env", "spaces", r"the reward array.*float\(reward\)")
class PaysAnArray(Walk):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, obs, *rest


@breaks("env", "inputs", "After step, action is.*in place")
class HalvesTheAction(Walk):
    def step(self, action):
        action /= 2
        return super().step(action)


@breaks("env", "seeded", r"second run.*super\(\).reset\(seed=seed\)")
class IgnoresTheSeed(Walk):
    def reset(self, *, seed=None, options=None):
        return super().reset()


@breaks("env", "separate", "second env.*class attribute")
class SharesItsSteps(Walk):
    taken: ClassVar[list] = []

    def reset(self, *, seed=None, options=None):
        self.taken.clear()
        return super().reset(seed=seed)

    def step(self, action):
        self.taken.append(action)
        obs, _, *rest = super().step(action)
        return obs, float(len(self.taken)), *rest


@breaks("env", "resumes", "not restored.*state_dict")
class ForgetsItsSteps(Walk):
    def load_state_dict(self, state):
        super().load_state_dict(state | {"steps": 0})


class Corridor(Walk):
    """Pays only at the end of its `length` steps, and no action changes anything."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, length=10_000):
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        over = self.steps == self.length
        return np.float32([self.steps / self.length]), float(over), over, False, {}


@breaks("env", "resumes", "next_obs.*not restored")
class ForgetsItsStepsBeforeAnyReward(Corridor):
    def load_state_dict(self, state):
        super().load_state_dict(state | {"steps": 0})


@breaks("logger", "passive", "With the logger.*returns False")
class ReturnsFalse(Logger):
    def on_episode(self, agent, episode):
        return episode.total_reward > 100


@breaks("logger", "passive", "With the logger, policy.*draws from")
class SamplesWithTheAgentsGenerator(Logger):
    def on_step(self, agent):
        agent.distribution.rng.random()


@breaks("logger", "lazy", "AttributeError.*in close, at .*surroundings.py")
class ClosesWhatWasNeverOpened(Logger):
    def on_train_start(self, agent):
        self.lines = []

    def close(self):
        self.lines.clear()


@breaks("logger", "resumes", r"metrics.episodes is 0.*leaves something out")
class LosesCount(Logger):
    episodes = 0

    def on_episode(self, agent, episode):
        self.episodes += 1

    def metrics(self):
        return {"episodes": self.episodes}


class Table:
    """Writes the action for each of a few states."""

    def write(self, trained, path):
        with torch.no_grad():
            path.write_text(json.dumps(trained.actor(torch.arange(4)).tolist()))


TABLE = {
    "observation_space": spaces.Discrete(4),
    "action_space": spaces.Box(0, 4, (1,)),
    "load": lambda path: np.array(json.loads(path.read_text()), np.float32).__getitem__,
}


@breaks("exporter", "builds", "no method `write`", **TABLE)
class Saves:
    def save(self, trained, path):
        pass


@breaks("exporter", "writes", r"is missing or empty.*policy.json.*suffix", **TABLE)
class ChangesTheSuffix(Table):
    def write(self, trained, path: Path):
        super().write(trained, path.with_suffix(".json"))


@breaks("exporter", "passive", "training mode of.actor is False.*deepcopy", **TABLE)
class LeavesEvalMode(Table):
    def write(self, trained, path):
        trained.actor.eval()
        super().write(trained, path)


@breaks("exporter", "determinism", "global generator of random", **TABLE)
class SeedsForItsChecks(Table):
    def write(self, trained, path):
        random.seed(0)
        super().write(trained, path)


@breaks("exporter", "agrees", "action is.*policy units", **TABLE)
class WritesPolicyUnits(Table):
    def write(self, trained, path):
        actor = trained.actor
        with torch.no_grad():
            path.write_text(json.dumps(actor.policy(actor.features(torch.arange(4))).tolist()))
