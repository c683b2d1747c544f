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


def agents_for(kind: str, cls: type | None) -> list[type[Agent]]:
    """The agents whose slot takes `cls`: rlkit's plainest, or else any that is registered."""
    if cls is None:
        return [registry.get("agent", f"{CORE}:ppo")]
    # PPO takes a replay and a backbone too, but it neither samples the one nor prompts the other.
    first: tuple[str, ...] = ("dqn", "sac") if issubclass(cls, Replay) else ()
    first = ("react",) if issubclass(cls, Backbone) or not getattr(cls, "learns", True) else first
    plainest = [
        registry.get("agent", f"{CORE}:{name}") for name in dict.fromkeys(first + _PLAINEST)
    ]

    def take_it(agents: list[type[Agent]]) -> list[type[Agent]]:
        return [a for a in agents if kind in a.slots and a.slots[kind].takes(cls)]

    return take_it(plainest) or take_it(list(_importable()))


def random_envs(obs: spaces.Space | None, action: spaces.Space | None) -> list[Callable[[], Any]]:
    """An env for each pair of spaces, the plainest first. None stands for each of the usual."""
    pairs = product(OBSERVATIONS if obs is None else [obs], ACTIONS if action is None else [action])
    return [partial(RandomEnv, o, a, masked=isinstance(a, spaces.Discrete)) for o, a in pairs]


def small_options(cls: type[Agent], for_text: bool) -> dict[str, Any]:
    declared = {field.name for field in dataclasses.fields(cls.Options)}  # type: ignore[arg-type]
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
