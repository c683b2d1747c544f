"""Time is a counter here, which only the env, acting, learning and callbacks move."""

import gymnasium as gym
import numpy as np
import psutil
import pytest

from rlkit.agent import DQN
from rlkit.agent.core import loop, stepping
from rlkit.run import Callback, read_metrics, resources

SHARES = ("env_share", "act_share", "learn_share")


class Watch:
    now = 0.0


class Costly(DQN):
    """A step takes 2 s to choose, and 3 s to learn from."""

    def explorer(self):
        explore = super().explorer()

        def slowly(*seen):
            Watch.now += 2 * len(seen[2]) / self.num_envs
            return explore(*seen)

        return slowly

    def absorb(self, transitions):
        Watch.now += 3
        super().absorb(transitions)


class SlowEnv(gym.Wrapper):
    def step(self, action):
        Watch.now += 1
        return self.env.step(action)


class SlowCallback(Callback):
    def on_transitions(self, agent, transitions):
        Watch.now += 3

    def on_step(self, agent):
        Watch.now += 1


@pytest.fixture
def counted_time(monkeypatch):
    for module in (loop, stepping, resources):
        monkeypatch.setattr(module, "perf_counter", lambda: Watch.now)


@pytest.mark.usefixtures("counted_time")
def test_each_row_splits_the_time_since_the_last(tmp_path):
    agent = Costly(lambda: SlowEnv(gym.make("CartPole-v1")), run_dir=tmp_path, log_every=5)
    whole = agent.train(10, callbacks=[SlowCallback()])
    agent.train(5)
    shares = [[row[key] for key in SHARES] for row in [whole, *read_metrics(tmp_path)]]
    tenths, sixths = [0.1, 0.2, 0.3], [1 / 6, 2 / 6, 3 / 6]
    np.testing.assert_allclose(shares, [tenths, [0, 0, 0], tenths, tenths, sixths])


class SlowReset(SlowEnv):
    def reset(self, **options):
        Watch.now += 40
        return self.env.reset(**options)


class Bursty(Costly):
    def absorb(self, transitions):
        Watch.now += 3
        if self.steps % 500 == 0:
            Watch.now += 1000
            self.clock.updates += 1


def test_quick_steps_are_seldom_timed_but_rare_resets_and_updates_count_in_full(monkeypatch):
    readings = []
    for module in (loop, stepping, resources):
        monkeypatch.setattr(module, "perf_counter", lambda: readings.append(0) or Watch.now * 1e-6)
    # Episodes of 350 steps, so that no reset falls among the steps that lead to an update.
    agent = Bursty(lambda: SlowReset(gym.make("MountainCar-v0", max_episode_steps=350)))
    row = agent.train(1000)
    seconds = np.array([1000 * 1 + 3 * 40, 1000 * 2, 1000 * 3 + 2 * 1000])
    assert [row[key] for key in SHARES] == pytest.approx(seconds / seconds.sum())
    assert len(readings) < 500


@pytest.mark.usefixtures("counted_time", "nothing_is_left")
@pytest.mark.parametrize("scheduler", [None, "fifo"])
def test_workers_count_in_the_memory_and_acting_during_updates_is_not_learning(scheduler):
    options = {"learning_starts": 4, "batch_size": 4, "train_every": 1, "scheduler": scheduler}
    with Costly("CartPole-v1", num_envs=2, num_workers=2, **options) as agent:
        began = Watch.now
        row = agent.train(40)
        pids = [None, *agent._envs.collector().pids()]
        own, *workers = [psutil.Process(pid).memory_info().rss / 1e6 for pid in pids]
    seconds = Watch.now - began
    assert [row[key] * seconds for key in SHARES] == pytest.approx([0, seconds - 60, 60])
    assert len(workers) == 2
    assert row["memory_mb"] == pytest.approx(own + sum(workers), abs=min(workers) / 2)
