"""`weight_by_duration`: each env counts the same, however often it steps."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.xploit.scheduler import Scheduler
from rlkit.xploit.storage import HotColdReplay


class Twins(gym.Env):
    """Two envs that look alike. Of their consecutive seeds, the odd one pays 1 and the other 0."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.pay = float(seed % 2)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), self.pay, True, False, {}


class Unfair(Scheduler):
    """Env 0 steps three times for each step of env 1, as if that took three times as long."""

    def choose(self, count, now, worth):
        return [int(self.admitted % 4 == 3)]


@pytest.mark.slow
@pytest.mark.parametrize("weighs", [False, True])
@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (PPO, {"num_steps": 32, "batch_size": 64}),
        (PPO, {"num_steps": 32, "batch_size": 64, "storage": "uniform"}),
        (DQN, {"learning_starts": 64, "batch_size": 256, "huber": None, "n_step": 1}),
    ],
)
def test_the_value_is_the_mean_over_envs_and_not_over_steps(cls, options, weighs):
    how = {"num_envs": 2, "num_workers": 1, "hidden": (8,), "lr": 3e-3, **options}
    with cls(Twins, scheduler=Unfair(1), weight_by_duration=weighs, **how) as agent:
        agent.train(2_048)
    # The mean over steps is 0.25 or 0.75, by which env pays.
    assert abs(agent.value(np.ones(1)) - 0.5) == pytest.approx(0 if weighs else 0.25, abs=0.08)


def test_it_is_refused_where_envs_step_together_and_outlasts_a_scheduler():
    options = {"num_envs": 2, "num_workers": 1, "learning_starts": 16, "weight_by_duration": True}
    with DQN(Twins, storage=HotColdReplay(), **options) as agent:
        with pytest.raises(ConfigError, match="weight_by_duration would be ignored"):
            agent.train(32)
        agent.set(scheduler="fifo").train(32)
        with pytest.warns(RlkitWarning, match="weight_by_duration would be ignored"):
            agent.set(scheduler=None, storage="prioritized").train(32)
    assert len(agent.storage) == 64
