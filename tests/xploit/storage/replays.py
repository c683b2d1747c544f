"""Replays of each kind, and rows whose right answers are known."""

import numpy as np
import pytest
from gymnasium import spaces

from rlkit.common.transitions import Transitions
from rlkit.xploit.storage import HotColdReplay, PrioritizedReplay, UniformReplay

NUMBER, CHOICE = spaces.Box(-np.inf, np.inf, (1,), np.float32), spaces.Discrete(2)
KINDS = ("uniform", "prioritized", "hot_cold")
every_kind = pytest.mark.parametrize("kind", KINDS)


def unbuilt(kind, capacity, **options):
    """A replay that holds `capacity` rows. A tiered one keeps about a third of them hot."""
    if kind == "hot_cold":
        hot = max(capacity // 3, 1)
        return HotColdReplay(hot, capacity - hot, **options)
    return (UniformReplay if kind == "uniform" else PrioritizedReplay)(capacity, **options)


def make(kind, capacity, obs=NUMBER, action=CHOICE, num_envs=1, **options):
    return unbuilt(kind, capacity, **options).build(obs, action, num_envs=num_envs)


def rows(obs, next_obs, reward=1.0, terminated=False, truncated=False, env=0, first=False):
    """Transitions with one leaf. A list of numbers stands for observations of `NUMBER`."""
    if np.ndim(obs) == 1:
        obs, next_obs = (np.array(values, np.float32)[:, None] for values in (obs, next_obs))
    n = len(obs)
    return Transitions(
        [obs],
        [np.zeros(n, np.int64)],
        np.full(n, reward, np.float32),
        [next_obs],
        np.full(n, terminated, bool),
        np.full(n, truncated, bool),
        np.full(n, env, np.int64),
        np.full(n, first, bool),
    )


def counting(start, stop):
    """An episode in which row t goes from observation t to t + 1, and pays t."""
    steps = np.arange(start, stop)
    return rows(steps, steps + 1, reward=steps)


def everything(replay):
    return Transitions.concatenate(list(replay.contents()))


def held(replay):
    """The observations of `NUMBER` that a replay holds, oldest first."""
    return everything(replay).obs[0][:, 0].tolist()


def arrays(batch, replay):
    """Every tensor of a batch, as arrays in a fixed order."""
    obs, action = replay.context.obs.flatten, replay.context.action.flatten
    tensors = [*obs(batch.obs), *action(batch.action), *obs(batch.next_obs)]
    tensors += [batch.reward, batch.discount, batch.weight, batch.index]
    tensors += [] if batch.mask is None else [batch.mask, batch.next_mask]
    return [tensor.numpy() for tensor in tensors]


def per_row(batch, values):
    """`values`, which has one entry for each row of the batch, as a dict by index."""
    return dict(zip(batch.index.tolist(), values.flatten().tolist(), strict=True))


def learn(replay, index, error=None):
    """Rescores as an agent would, whose plan for a row is its observation."""

    def plans(other):
        obs = replay.observations(index if other is None else other)[0]
        return obs.reshape(len(obs), -1)

    replay.rescore(index, np.ones(len(index)) if error is None else error, plans)
