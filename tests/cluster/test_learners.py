"""Learners as Ray actors, and under torchrun, whose store listens on every interface."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import RlkitWarning
from rlkit.run import read_metrics
from tests.agent.learners_support import (
    OFF_POLICY,
    ON_POLICY,
    TOLERANCE,
    Mortal,
    counting_shares,
    distance,
    untimed,
)
from tests.cluster.support import alive_actors, until

SCRIPT = """
import json, torch, torch.distributed as dist
from rlkit.agent import PPO

dist.init_process_group("gloo")
rank = dist.get_rank()
with PPO("CartPole-v1", num_learners=2, normalize_obs=True, run_dir="run", **{options}) as agent:
    agent.train(26)
    own = torch.tensor([rank + 1])
    dist.all_reduce(own)
    metrics = agent.train(52)
    agent.save(f"saved by {{rank}}")
    torch.save([agent.state_dict(), agent.steps, json.dumps(metrics), own], f"{{rank}}.pt")
dist.destroy_process_group()
"""


def torchrun(folder, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done


def test_a_script_under_torchrun_learns_as_one_process_and_keeps_its_own_group(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT.format(options=ON_POLICY))
    torchrun(tmp_path, "script.py")
    with PPO("CartPole-v1", normalize_obs=True, **ON_POLICY) as one:
        one.train(26)
        expected = one.train(52)
    for rank in range(2):
        weights, steps, metrics, own = torch.load(tmp_path / f"{rank}.pt")
        assert distance(one, weights) < TOLERANCE
        assert steps == 78
        assert own == 1 + 2
        assert untimed(json.loads(metrics)) == pytest.approx(untimed(expected), 2e-3, 1e-5)
    assert [path.name for path in tmp_path.glob("saved*")] == ["saved by 0"]
    assert [row["steps"] for row in read_metrics(tmp_path / "run")] == [0, 26, 78]


def test_under_torchrun_only_rank_0_of_the_command_prints_and_writes(tmp_path):
    command = "-m rlkit train ppo CartPole-v1 --no-recipe --steps 128 --set num_steps=8"
    done = torchrun(tmp_path, *command.split(), "--set", "num_learners=2")
    (run,) = tmp_path.glob("runs/*/*")
    assert done.stdout.count("Trained 128 steps") == done.stderr.count("Training for") == 1
    with PPO("CartPole-v1", num_steps=8) as one, rlkit.load(run) as two:
        one.train(128)
        assert distance(one, two) < TOLERANCE


def test_a_learner_on_ray_is_replaced_when_killed_and_ends_with_its_agent(address):
    placed = {"num_learners": 2, "ray_address": address}
    with (
        Mortal("Pendulum-v1", **OFF_POLICY) as one,
        Mortal("Pendulum-v1", **OFF_POLICY, **placed) as two,
    ):
        assert not alive_actors()
        one.train(36), two.train(24)
        (first,), two.dies_in = alive_actors("Learner"), 8
        with counting_shares(two) as rows, pytest.warns(RlkitWarning, match="was lost"):
            two.train(12)
        assert until(lambda: len(alive_actors("Learner")) == 1)
        assert alive_actors("Learner")[0]["Pid"] not in (first["Pid"], os.getpid())
    assert len(rows) == 12
    assert two.critic_optimizer.steps == one.updates
    assert distance(one, two) < TOLERANCE
