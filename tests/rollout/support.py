"""Policies and envs that the collector's tests share. Workers import this, so it needs no torch."""

import json
import sys
import zlib

import gymnasium as gym
import numpy as np
import psutil
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from rlkit.common.actions import ActionCodec
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout import Collector
from tests.envs import Counter

MODES = {mode.name.lower(): mode for mode in AutoresetMode}
FORMS = ["function", "sync"] + [f"{kind}-{mode}" for kind in ("wrapped", "async") for mode in MODES]
IN_PROCESS = [form for form in FORMS if not form.startswith("async")]


def source_of(form, makers):
    """These envs in one of `FORMS`. A wrapper keeps a SyncVectorEnv from being taken apart."""
    kind, _, mode = form.partition("-")
    if kind == "function":
        remaining = iter(makers)
        return EnvSource(lambda: next(remaining)(), num_envs=len(makers))
    if kind == "sync":
        return EnvSource(SyncVectorEnv(makers))
    if kind == "async":
        return EnvSource(AsyncVectorEnv(makers, autoreset_mode=MODES[mode]))
    vector = SyncVectorEnv(makers, copy=False, autoreset_mode=MODES[mode])
    return EnvSource(gym.vector.VectorWrapper(vector))


def policy(space):
    """Arbitrary legal actions that depend only on each row's observation."""
    codec = ActionCodec(space)

    def explore(obs, mask, first, env=None):
        keys = [zlib.crc32(b"".join(x[i].tobytes() for x in obs)) for i in range(len(first))]
        columns = [[] for _ in codec.leaves]
        for row, key in enumerate(keys):
            rng = np.random.default_rng(key)
            for column, leaf in zip(columns, codec.leaves, strict=True):
                if mask is not None:
                    column.append(leaf.low + rng.choice(mask[row].nonzero()[0]))
                elif leaf.kind == "Box":
                    column.append(rng.uniform(leaf.low, leaf.high))
                else:
                    column.append(rng.integers(leaf.low, leaf.high, endpoint=True))
        action = [np.array(c, x.dtype) for c, x in zip(columns, codec.leaves, strict=True)]
        return action, {"key": np.array(keys)}

    return explore


def run(collector, steps):
    explore = policy(collector.source.action_space)
    batches = [collector.collect(explore) for _ in range(steps)]
    assert {len(batch) for batch in batches} == {collector.num_envs}
    return Transitions.concatenate(batches)


def collector_of(env, num_workers=0, **options):
    return Collector(EnvSource(env, **options), seed=0, num_workers=num_workers)


def pairs(rows, env=0):
    own = rows[rows.env == env]
    return list(zip(own.obs[0][:, 0].tolist(), own.next_obs[0][:, 0].tolist(), strict=True))


def assert_same(a, b):
    np.testing.assert_equal(a.state_dict(), b.state_dict())


def through_json(state):
    """The state after a trip that only JSON and numeric arrays survive."""
    arrays = []

    def put(array):
        assert type(array) is np.ndarray
        assert array.dtype.kind in "biuf"
        arrays.append(array.copy())
        return {"__array__": len(arrays) - 1}

    text = json.dumps(state, default=put, allow_nan=False)
    return json.loads(text, object_hook=lambda d: arrays[d["__array__"]] if "__array__" in d else d)


def workers():
    children = psutil.Process().children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if "rlkit.rollout.worker" in " ".join(child.cmdline())]


def shared_memory():
    maps = psutil.Process().memory_maps() if sys.platform == "linux" else []
    return [region for region in maps if "rlkit-envs" in region.path]


def leftovers():
    return workers() + shared_memory()


class Faulty(Counter):
    """Passes the five results of step 3 of its first episode through `fault`, as a list."""

    def __init__(self, fault):
        super().__init__(length=5)
        self.fault = fault

    def step(self, action):
        result = super().step(action)
        return tuple(self.fault(list(result))) if (self.episode, self.t) == (0, 3) else result


class Masked(Counter):
    """Gives `masks[t]` at step t, and no mask where that is None."""

    def __init__(self, masks):
        super().__init__(length=len(masks) - 1)
        self.masks = masks

    def info(self):
        mask = self.masks[self.t]
        return {} if mask is None else {"action_mask": np.array(mask, np.int8)}

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], self.info()

    def step(self, action):
        return *super().step(action)[:4], self.info()


class Saving(Counter):
    """A Counter with random rewards that saves its own state."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.np_random.random(), *rest

    def state_dict(self):
        return {"at": (self.episode, np.int32(self.t))}

    def load_state_dict(self, state):
        self.episode, self.t = state["at"]


class Closing(Counter):
    closed = 0

    def close(self):
        self.closed += 1
