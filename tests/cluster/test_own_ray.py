"""Without a cluster, `num_actors` starts a Ray of its own."""

import signal
import socket
import subprocess
import sys

import psutil
import pytest

import rlkit
from tests.cluster.support import until

SCRIPT = """
import os, signal, sys
import psutil
from rlkit.agent import PPO

home = os.environ["HOME"]

def env():
    import gymnasium
    assert os.environ["HOME"] == home
    return gymnasium.make("CartPole-v1")

def stop(agent):
    if agent.steps == 400:
        print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
        os.kill(os.getpid(), int(sys.argv[2]))

PPO(env, num_actors=1, num_envs=2, num_steps=16, save_every=100, run_dir=sys.argv[1]).train(
    100_000, callbacks=[stop]
)
"""


def stopped_by(number, folder):
    """The exit status, once every process that the run started has gone."""
    command = [sys.executable, "-c", SCRIPT, folder, str(int(number))]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300)
    pids = list(map(int, result.stdout.split()))
    assert len(pids) > 3
    assert until(lambda: not [pid for pid in pids if is_running(pid)])
    return result.returncode


def is_running(pid):
    """Two idle helpers of Ray's look for a killed cluster for a minute before they exit."""
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and "Agent" not in process.cmdline()[0]
    except (psutil.NoSuchProcess, IndexError):
        return False


def test_sigterm_leaves_a_checkpoint_and_nothing_running(tmp_path):
    assert stopped_by(signal.SIGTERM, tmp_path) == 128 + signal.SIGTERM
    assert rlkit.load(tmp_path).steps == 400


def test_a_killed_learner_leaves_nothing_running_and_resumes(tmp_path):
    assert stopped_by(signal.SIGKILL, tmp_path) == -signal.SIGKILL
    with rlkit.load(tmp_path, "CartPole-v1", num_actors=0) as agent:
        assert agent.steps == 300
        agent.train(100)
    assert agent.updates == 400 // 32 * 10


def test_an_address_that_is_no_cluster_is_refused(monkeypatch):
    monkeypatch.setattr("rlkit.rollout.cluster._KNOCKING", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{deaf.getsockname()[1]}"
        for address, message in (
            (closed, "cannot be reached"),
            (f"ray://{closed}", "for a client"),
        ):
            agent = rlkit.agent.PPO("CartPole-v1", num_actors=1, ray_address=address)
            with pytest.raises(rlkit.RlkitError, match=message):
                agent.train(8)
