"""Rows to reward, and networks whose outputs are known."""

import numpy as np
import torch
from gymnasium import spaces

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.transitions import Transitions

PLANE = spaces.Box(-np.inf, np.inf, (2,), np.float32)
TWO = spaces.Discrete(2)


def walk(*states, actions=None, first=True, end=None, env=0):
    """One env's steps through points of the plane."""
    states, count = np.array(states, np.float32), len(states) - 1
    last = np.arange(count) == count - 1
    return Transitions(
        obs=[states[:-1]],
        action=[np.zeros(count, np.int64) if actions is None else np.array(actions)],
        reward=np.zeros(count, np.float32),
        next_obs=[states[1:]],
        terminated=last & (end == "terminated"),
        truncated=last & (end == "truncated"),
        env=np.full(count, env),
        first=(np.arange(count) == 0) & first,
    )


def random_rows(count, obs_space=PLANE, action_space=TWO, num_envs=3, seed=0, ending=0.1):
    """An uneven mix of envs, whose episodes end at random."""

    def draw(codec):
        return codec.stack([codec.space.sample() for _ in range(count)])

    rng = np.random.default_rng(seed)
    obs_space.seed(seed)
    action_space.seed(seed)
    return Transitions(
        obs=draw(Codec(obs_space)),
        action=draw(ActionCodec(action_space)),
        reward=np.zeros(count, np.float32),
        next_obs=draw(Codec(obs_space)),
        terminated=rng.random(count) < ending,
        truncated=np.zeros(count, bool),
        env=rng.integers(num_envs, size=count),
        first=np.zeros(count, bool),
    )


def make_linear(network, weight=0.0, bias=0.0):
    """Sets the one layer of a network that was made with `hidden=()`."""
    for parameter, value in zip(network.parameters(), (weight, bias), strict=True):
        parameter.data[...] = torch.as_tensor(value)


def bare(cls, action_space=TWO, num_envs=1, **options):
    """A reward on the plane with φ(s) = s, whose bonus is the raw one."""
    plain = {"weight": 1, "normalize": "none", "standardize": "none", "latent_dim": 2, "hidden": ()}
    reward = cls(**plain | options).build(PLANE, action_space, num_envs=num_envs)
    make_linear(reward.embedding, torch.eye(2))
    return reward


def as_saved(state):
    """A copy of a state as a checkpoint returns it."""
    if isinstance(state, dict):
        return {key: as_saved(value) for key, value in state.items()}
    if isinstance(state, list):
        return [as_saved(value) for value in state]
    if isinstance(state, torch.Tensor | np.ndarray):
        return np.asarray(state).copy()
    assert isinstance(state, int | float | str | None)
    return state
