"""The agents and envs to try a target with, and options under which an agent updates at once."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from rlkit.agent import Agent
from rlkit.common.errors import ConfigError
from rlkit.plugin import registry
from rlkit.plugin.packages import CORE
from rlkit.testing.random_env import RandomEnv
from rlkit.xploit.backbone import Backbone
from rlkit.xploit.storage import Replay

_POINT, _IMAGE = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (3, 36, 36), np.uint8)
OBSERVATIONS: list[spaces.Space] = [
    spaces.Box(-3, 3, (5,)),
    _IMAGE,
    spaces.Dict(
        image=spaces.Box(0, 10, (5, 5, 3), np.uint8),
        direction=spaces.Discrete(4),
        mission=spaces.Text(12, charset="ab "),
    ),
    spaces.Dict(observation=_POINT, achieved_goal=_POINT, desired_goal=_POINT),
    spaces.Dict(camera=_IMAGE, arm=_POINT),
    spaces.Discrete(4),
]
ACTIONS: list[spaces.Space] = [
    spaces.Discrete(3, start=1),
    spaces.Box(-1, 4, (2,)),
    spaces.MultiDiscrete([2, 3]),
    spaces.MultiBinary(3),
    spaces.Dict(move=spaces.Box(0, 1, (2,)), tool=spaces.Discrete(2)),
]
#: Each is given to the agents that have such an option.
_SMALL = {
    "hidden": (16,),
    "batch_size": 8,
    "num_steps": 8,
    "num_epochs": 2,
    "learning_starts": 16,
    "train_every": 4,
    "target_every": 4,
    "aux_every": 2,
    "aux_epochs": 2,
    "value_epochs": 2,
    "group_size": 2,
    "log_every": 16,
}
_PLAINEST = ("ppo", "dqn", "sac", "ddpg", "sac_discrete", "ppg")


def agents_for(kind: str, cls: type | None) -> Iterator[type[Agent]]:
    """rlkit's plainest agents that take `cls`, and then any with another sort of slot."""
    if cls is None:
        yield registry.get("agent", f"{CORE}:ppo")
        return
    # PPO takes a replay and a backbone too, but it neither samples the one nor prompts the other.
    first = ["dqn", "sac"] * issubclass(cls, Replay) + ["react"] * issubclass(cls, Backbone)
    bases = set()
    for name in dict.fromkeys([*first, *_PLAINEST]):
        agent = registry.get("agent", f"{CORE}:{name}")
        if (slot := agent.slots.get(kind)) and slot.takes(cls):
            bases.add(slot.base)
            yield agent
    for agent in _importable():
        if (slot := agent.slots.get(kind)) and slot.takes(cls) and slot.base not in bases:
            bases.add(slot.base)
            yield agent


def random_envs(obs: spaces.Space | None, action: spaces.Space | None) -> list[Callable[[], Any]]:
    """An env for each pair of spaces, the plainest first. None stands for each of the usual."""
    pairs = product(OBSERVATIONS if obs is None else [obs], ACTIONS if action is None else [action])
    return [partial(RandomEnv, o, a, masked=isinstance(a, spaces.Discrete)) for o, a in pairs]


def small_options(cls: type[Agent], for_text: bool) -> dict[str, Any]:
    declared = {field.name for field in dataclasses.fields(cls.Options)}
    usual = _SMALL | {"num_steps": 4, "batch_size": 4} if for_text else _SMALL
    small = {name: value for name, value in usual.items() if name in declared}
    in_step = {"scheduler": None} if "scheduler" in cls.slots else {}
    return {"num_envs": 2, "device": "cpu", **small, **in_step}


def without_refused(options: Mapping[str, Any], refusal: ConfigError) -> dict[str, Any]:
    """An agent may refuse one of the small options, which its author did not ask for."""
    words = set(re.findall(r"\w+", str(refusal)))
    return {name: value for name, value in options.items() if name not in words}


def _importable() -> Iterator[type[Agent]]:
    for entry in registry.entries("agent"):
        try:
            yield entry.load()
        except ConfigError:
            continue
