"""Combinations of the registry's modules and of spaces, for the export matrix."""

import itertools
import random
from functools import cache

import numpy as np
from gymnasium import spaces

import rlkit
from rlkit.common.errors import ConfigError
from tests.deploy.support import NESTED
from tests.envs import Spaces

OBSERVATIONS = {
    "vector": spaces.Box(-3, 3, (5,), np.float64),
    "image": spaces.Box(0, 255, (3, 36, 36), np.uint8),
    "discrete": spaces.Discrete(4, start=-1),
    "choices": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)]),
    "dict": NESTED,
    "grid": spaces.Dict(
        image=spaces.Box(0, 10, (5, 5, 3), np.uint8),
        direction=spaces.Discrete(4),
        mission=spaces.Text(12, charset="ab "),
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=1),
    "box": spaces.Box(-1, 4, (2,)),
    "multi_discrete": spaces.MultiDiscrete([2, 3]),
    "multi_binary": spaces.MultiBinary(3),
    "dict": spaces.Dict(move=spaces.Box(0, 1, (2,)), tool=spaces.Discrete(2)),
}


def numeric(kind, registry=rlkit.registry):
    """The registered names of a kind, without those that are only for text tasks."""
    names = registry.names(kind)
    return [name for name in names if not getattr(registry.get(kind, name), "for_text", False)]


def axes(registry=rlkit.registry):
    """The values of each axis. None is the agent's own choice, which for a planner may be none."""
    found = {kind: numeric(kind, registry) for kind in ("agent", "encoder")}
    found["planner"] = [None, *numeric("planner", registry)]
    found |= {"obs": list(OBSERVATIONS), "action": list(ACTIONS)}
    return found | {kind: [None, *numeric(kind, registry)] for kind in ("policy", "distribution")}


def build(case, registry=rlkit.registry):
    """The agent, or None if it refuses the combination."""
    obs, action = OBSERVATIONS[case["obs"]], ACTIONS[case["action"]]
    masked = case["action"] == "discrete"
    cls, slots = registry.get("agent", case["agent"]), set(case) - {"agent", "obs", "action"}
    modules = {slot: registry.get(slot, case[slot])() for slot in slots if case[slot]}
    if "scheduler" in cls.slots:  # no part of the actor, and slow to start
        modules["scheduler"] = None
    try:
        return cls(lambda: Spaces(obs, action, masked=masked), num_envs=2, device="cpu", **modules)
    except ConfigError:
        return None


def _kind_of_actor(cls):
    """Agents that take the same heads have the same actors. tests/matrix exports every agent."""
    return cls.slots["policy"].base, cls.slots["distribution"].base


def every_case(registry=rlkit.registry):
    """Each kind of actor with each encoder, planner, observation and action."""
    main = {k: v for k, v in axes(registry).items() if k not in ("policy", "distribution")}
    # GRPO would stand for PPO's kind, and it refuses one of those policies.
    names = [name for name in main["agent"] if name != "grpo"]
    kinds = {_kind_of_actor(registry.get("agent", name)): name for name in names}
    main["agent"] = list(kinds.values())
    return [dict(zip(main, row, strict=True)) for row in itertools.product(*main.values())]


def _types_fit(case, registry):
    slots = registry.get("agent", case["agent"]).slots
    return all(
        slot in slots and slots[slot].takes(registry.get(slot, case[slot]))
        for slot in ("encoder", "planner", "policy", "distribution")
        if case[slot]
    )


@cache
def sample(registry=rlkit.registry):
    """A few valid cases that between them hold each value that any valid case holds."""
    values, rng, chosen = axes(registry), random.Random(0), []
    wanted = [(axis, value) for axis in values for value in values[axis] if value]
    plain = [{"policy": None, "distribution": None, **case} for case in every_case(registry)]

    for axis, value in reversed(wanted):  # the choosiest modules first
        held = {item for case in chosen for item in case.items()}
        if (axis, value) in held:
            continue
        cases = [c | {axis: value} for c in plain if axis == "agent" or c[axis] in (value, None)]
        cases = [case for case in cases if _types_fit(case, registry)]
        rng.shuffle(cases)
        cases.sort(key=lambda case: len(case.items() & held))  # the newest first
        chosen += itertools.islice((case for case in cases if build(case, registry)), 1)
    return chosen
