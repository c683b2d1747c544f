"""Followers import what is here by name."""

import os
import signal
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import torch

from rlkit.agent import PPO, SAC
from rlkit.kernels.share import SHARE, batch_mean
from rlkit.xploit.encoder import Encoder

TOLERANCE = 2e-4  # a fifth of one step of Adam at the default lr
#: 13 rows make uneven shares for two learners and for three.
ON_POLICY = {"num_envs": 2, "num_steps": 13, "num_epochs": 2, "batch_size": 13, "hidden": (8,)}
OFF_POLICY = {"learning_starts": 20, "batch_size": 13, "hidden": (8,), "adam_eps": 1e-5}
_TIMES = ("seconds", "steps_per_second", "memory_mb", "env_share", "act_share", "learn_share")


def distance(a, b):
    a, b = (x if isinstance(x, dict) else x.state_dict() for x in (a, b))
    assert a.keys() == b.keys()
    return max(float((a[name].double() - b[name].double()).abs().max()) for name in a)


def untimed(metrics):
    return {name: value for name, value in metrics.items() if name not in _TIMES}


@contextmanager
def counting_shares(agent):
    """The number of rows that the chief had in each update that it shared. No audit may fail."""
    rows, teams, here = [], set(), agent._update_here

    def spy(update, batch):
        share = SHARE.get()
        if share is not None and share.rows.stop < share.total:
            rows.append(share.rows.stop)
            teams.add(agent._team)
        return here(update, batch)

    agent._update_here = spy
    try:
        yield rows
    finally:
        del agent._update_here
    assert not any(audit._failures for team in teams for audit in team._audits.values())


class Pictures(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (3, 12, 12), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._picture(), {}

    def step(self, action):
        return self._picture(), float(action[0]), bool(self.np_random.random() < 0.1), False, {}

    def _picture(self):
        return self.np_random.integers(0, 256, (3, 12, 12), np.uint8)


class Centred(PPO):
    """Subtracts the batch's mean from the critic's targets, and adapts a plain number."""

    shares_updates = True
    boost = 1.0

    def loss(self, batch, params, value):
        centred = batch.returns - self.mean_of(batch.returns)
        return super().loss(batch, params, value) + self.boost * (value[:, 0] * centred).mean()

    def mean_of(self, values):
        return batch_mean(values)

    def after_rollout(self, rows, returns, memory):
        self.boost = 3 * self.boost


class WronglyCentred(Centred):
    shares_updates = True

    def mean_of(self, values):
        return values.mean()


class Noisy(PPO):
    shares_updates = True

    def loss(self, batch, params, value):
        return super().loss(batch, params, value + torch.randn_like(value))


class Poisoned(PPO):
    """In its fourth update, the last row of the batch gives no finite gradient."""

    shares_updates = True

    def loss(self, batch, params, value):
        share = SHARE.get()
        if self.updates == 3 and (share is None or share.rows.stop == share.total):
            batch.returns[-1] = torch.inf
        return super().loss(batch, params, value)


class Mortal(SAC):
    """The last learner is killed in update `dies_in`, when only the critic has taken its step."""

    shares_updates = True
    dies_in = -1

    def expect(self, features, critic, critic_features, mask):
        share = SHARE.get()
        is_last = share is not None and share.rows.start > 0 and share.rows.stop == share.total
        if is_last and self.updates == self.dies_in and critic is self.policy.critic:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().expect(features, critic, critic_features, mask)


class Normed(Encoder):
    """Its batch norm is made in `setup`, so another process makes it in training mode."""

    def setup(self, context):
        self.layers = torch.nn.Sequential(torch.nn.Linear(4, 6), torch.nn.BatchNorm1d(6))

    def forward(self, obs):
        return self.layers(obs)
