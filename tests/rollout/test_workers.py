import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rlkit.common.errors import ConfigError, EnvError, RlkitWarning
from rlkit.env import EnvSource
from rlkit.rollout import Collector, processes
from tests.envs import Counter, Spaces
from tests.rollout.support import (
    Faulty,
    assert_same,
    collector_of,
    pairs,
    run,
    through_json,
    workers,
)

TREE = spaces.Dict(image=spaces.Box(0, 255, (3, 5), np.uint8), arm=spaces.Box(-1, 1, (2,)))

pytestmark = pytest.mark.usefixtures("nothing_is_left")


@pytest.mark.parametrize(
    "env", ["CartPole-v1", partial(Spaces, TREE, TREE), partial(Spaces, masked=True)]
)
def test_workers_give_the_same_rows_and_state_as_one_process(env):
    local = collector_of(env, num_envs=3)
    with closing(collector_of(env, 2, num_envs=3)) as remote:
        assert not workers()
        assert_same(run(remote, 40), run(local, 40))
        assert len(workers()) == 2
        assert remote.episodes == local.episodes != []
        np.testing.assert_equal(through_json(remote.state_dict()), local.state_dict())


def second_env_does(fault):
    """A function whose env is faulty only as env 1, which it knows by its seed."""
    probe = Counter()
    run(collector_of(probe), 1)
    seed = probe.np_random_seed + 1

    def make():
        env = Faulty(lambda result: fault(result) if env.np_random_seed == seed else result)
        return env

    return make


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda _: 1 / 0, ": Env 1 failed at step 3.*ZeroDivisionError"),
        (lambda r: [r[0] * np.nan, *r[1:]], ": Env 1 failed at step 3.*obs holds nan"),
        (lambda _: os._exit(7), " exited with status 7"),
        (lambda _: time.sleep(600), " gave no answer in 2 s"),
    ],
)
def test_a_failing_worker_is_named_and_replaced(fault, message):
    source = EnvSource(second_env_does(fault), num_envs=2)
    timeout = 2 if "answer" in message else 60
    with closing(Collector(source, seed=0, num_workers=2, timeout=timeout)) as collector:
        run(collector, 2)
        with pytest.raises(EnvError, match=rf"^Worker 1 \(env 1\){message}"):
            run(collector, 1)
        assert not workers()
        assert through_json(collector.state_dict())["envs"] is None
        if "Zero" in message:
            assert run(collector, 1).first.all()


def test_an_interrupt_with_results_unread_leaves_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with closing(collector_of(Counter, 1)) as collector:
        run(collector, 1)
        with monkeypatch.context() as patch:
            patch.setattr(processes.Worker, "receive", interrupt)
            with pytest.raises(KeyboardInterrupt):
                run(collector, 1)
        assert not workers()
        assert pairs(run(collector, 1)) == [(0, 1)]


def test_the_state_saves_after_a_worker_is_killed():
    collector = collector_of("CartPole-v1", 1)
    run(collector, 1)
    workers()[0].kill()
    with pytest.warns(RlkitWarning, match="Worker 0 .* signal 9"):
        assert collector.state_dict()["envs"] is None


def test_garbage_collection_lets_workers_close_their_envs(tmp_path):
    class Tidy(Counter):
        def close(self):
            if self.episode >= 0:
                (tmp_path / "closed").touch()

    collector = collector_of(Tidy, 1)
    run(collector, 1)
    del collector
    assert (tmp_path / "closed").exists()


SCRIPT = """
import os, signal, sys, time
import gymnasium as gym, numpy as np
from rlkit.env import EnvSource
from rlkit.rollout import Collector

class Local(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return int("torch" in sys.modules), {}
    def step(self, action):
        if action:
            print(os.getpid(), flush=True)
            time.sleep(600)
        return 0, 0.0, False, False, {}

gym.register("Local-v0", "__main__:Local")
collector = Collector(EnvSource(lambda: gym.make("Local-v0")), seed=0, num_workers=1)
rows = collector.collect(lambda *_: ([np.array([0])], {}))
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(600)
except KeyboardInterrupt:
    print(rows.obs[0][0], collector.state_dict()["envs"][0]["length"], flush=True)
collector.collect(lambda *_: ([np.array([1])], {}))
"""


def test_an_unguarded_scripts_workers_survive_ctrl_c_but_not_its_death(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "train.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as script:
        try:
            torch_loaded, steps_saved = map(int, script.stdout.readline().split())
            hanging = int(script.stdout.readline())
        finally:
            script.send_signal(signal.SIGKILL)
        assert (torch_loaded, steps_saved) == (0, 1)
        assert hanging != script.pid
        assert script.communicate(timeout=60)[0] == b""  # the pipe ends when the worker does


SPAWNING = """
import multiprocessing
import gymnasium as gym, numpy as np

class Local(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        return 0, 7.0, False, False, {}

def make():
    return gym.make("Local-v0")

def collect():
    from rlkit.env import EnvSource
    from rlkit.rollout import Collector
    gym.register("Local-v0", f"{__name__}:Local")
    collector = Collector(EnvSource(make), seed=0, num_workers=1)
    print(collector.collect(lambda *_: ([np.array([0])], {})).reward[0])
    collector.close()

if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=collect).start()
"""


def test_a_scripts_env_reaches_workers_from_a_process_that_multiprocessing_spawned(tmp_path):
    (tmp_path / "train.py").write_text(SPAWNING)
    done = subprocess.run([sys.executable, tmp_path / "train.py"], capture_output=True, text=True)
    assert done.stdout == "7.0\n", done.stderr


def test_an_env_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with pytest.raises(ConfigError, match="cannot be sent to a worker"):
        run(collector_of(lambda: lock and gym.make("CartPole-v1"), 1), 1)


@pytest.mark.parametrize(
    ("env", "count", "message"),
    [(Counter(), 1, "already made"), (Counter, 2, "only 1 envs"), (Counter, -1, "at least 0")],
)
def test_workers_that_cannot_take_effect_are_refused(env, count, message):
    with pytest.raises(ConfigError, match=message):
        collector_of(env, count)
