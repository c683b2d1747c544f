"""Each registered agent with each registered module: where the pair fits, or why it never does."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import product

from gymnasium import spaces

import rlkit
from rlkit.agent import OnPolicyAgent
from rlkit.common.errors import ConfigError
from rlkit.common.slots import SLOTS
from tests.deploy import matrix
from tests.matrix.envs import Resumable

POINT = spaces.Box(-1, 1, (2,))
OBSERVATIONS = {key: matrix.OBSERVATIONS[key] for key in ("vector", "image", "grid")} | {
    "goal": spaces.Dict(observation=POINT, achieved_goal=POINT, desired_goal=POINT),
    "mixed": spaces.Dict(camera=matrix.OBSERVATIONS["image"], arm=POINT),
}
#: For the modules that have no default.
ARGUMENTS = {
    "compose": {"members": ["gaussian_noise", "amplitude_scaling"]},
    "mixture": {"members": ["re3", "rnd"]},
}
#: On other spaces, these would do just what a plainer module does.
SHOWN_BY = {"joint": "dict", "combined": "mixed", "decoupled_actor_critic": "image"}
STEPS = 48  # enough for several updates of every kind


@dataclass(frozen=True)
class Cell:
    agent: str
    slot: str
    module: str

    def __str__(self):
        return f"{self.agent}-{self.slot}-{self.module}"

    def spec(self):
        return {"name": self.module, **ARGUMENTS.get(self.module, {})}


def cells():
    names = matrix.numeric
    slots = [slot for slot in SLOTS if slot != "logger"]  # which changes no learning
    return [Cell(a, s, module) for s in slots for module in names(s) for a in names("agent")]


def env_for(obs, action):
    spaces = OBSERVATIONS[obs], matrix.ACTIONS[action]
    return partial(Resumable, *spaces, length=7, masked=action == "discrete")


def small(name, obs, action):
    """The agent, with options under which it updates at once, and with no worker processes."""
    cls = rlkit.registry.get("agent", name)
    options = {"hidden": (16,), "batch_size": 8, "num_envs": 2, "device": "cpu"}
    if issubclass(cls, OnPolicyAgent):
        options |= {"num_steps": 8, "num_epochs": 2}
    else:
        options |= {"learning_starts": 16, "train_every": 4, "target_every": 4}
    # In a group of two, only the order of the returns would count.
    counts = {"aux_every": 2, "aux_epochs": 2, "value_epochs": 2, "group_size": 3}
    options |= {key: count for key, count in counts.items() if hasattr(cls.Options, key)}
    return cls(env_for(obs, action), scheduler=None, **options)


@cache
def plain(name, obs, action):
    """One that nothing has changed, or None if it does not take these spaces."""
    try:
        return small(name, obs, action)
    except ConfigError:
        return None


@cache
def fit(cell):
    """The first spaces on which the agent takes the module, or else its first refusal."""
    refusal = None
    pairs = product(OBSERVATIONS, matrix.ACTIONS)
    for obs, action in sorted(pairs, key=lambda pair: SHOWN_BY.get(cell.module) not in pair):
        if agent := plain(cell.agent, obs, action):
            try:
                agent._assembly.swap({cell.slot: cell.spec()})  # changes nothing
            except ConfigError:
                refusal = refusal or Refusal(obs, action)
            else:
                return obs, action
    return refusal


@dataclass(frozen=True)
class Refusal:
    obs: str
    action: str


def sample():
    """Each module with two agents, which take turns so that all come up often."""
    agents = len(matrix.numeric("agent"))
    every = cells()
    rows = [every[start : start + agents] for start in range(0, len(every), agents)]
    return [row[(n + step) % agents] for n, row in enumerate(rows) for step in (0, 7)]
