"""train, resume and eval, on short real runs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
import torch

import rlkit
from rlkit.agent import PPO
from rlkit.run import read_header, read_metrics
from tests.envs import Counter

SMALL = "--set num_envs=2 --set num_steps=8 --set batch_size=16 --set hidden=8 --no-recipe"

# An env in the working directory, which sends its process a signal at step 39 of all copies.
LOCAL_ENV = """
import os
import gymnasium as gym
from gymnasium.envs.classic_control import CartPoleEnv

class Pole(CartPoleEnv):
    count = 0

    def step(self, action):
        Pole.count += 1
        if Pole.count == 39 and "SEND_SIGNAL" in os.environ:
            os.kill(os.getpid(), int(os.environ["SEND_SIGNAL"]))
        return super().step(action)

gym.register("Pole-v0", Pole)
"""

LOCAL_WRAPPER = """
import gymnasium as gym

def Pay(env, pay):
    return gym.wrappers.TransformReward(env, lambda _: pay)
"""


class Eventful(Counter):
    """Prints from Python and as C would, and calls `at_fifth_step` at that step of each copy."""

    at_fifth_step = None
    count = 0

    def step(self, action):
        print("from Python")
        os.write(1, b"from C\n")
        self.count += 1
        if self.count == 5 and Eventful.at_fifth_step:
            Eventful.at_fifth_step()
        return super().step(action)


@pytest.fixture(autouse=True)
def _envs(monkeypatch):
    for name, cls in (("Counter-v0", Counter), ("lab/Eventful-v0", Eventful)):
        spec = gym.envs.registration.EnvSpec(name, cls, disable_env_checker=True)
        monkeypatch.setitem(gym.registry, name, spec)


@pytest.fixture
def run(cli):
    """A finished run of 32 steps on CartPole, in the folder `run`."""
    assert cli(f"train ppo CartPole-v1 --steps 32 --out run {SMALL}").status == 0
    return Path("run")


def assert_same_weights(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_train_gives_the_agent_that_the_library_gives(cli):
    Path("run.toml").write_text('steps = 1e3\nseed = 5\ngamma = 0.5\nlr = "linear(1e-2, 0, 64)"')
    line = f"train PPO Pendulum-v1 --config run.toml --steps 3.2e1 --out run {SMALL}"
    assert cli(line, "--set", "gamma=0.9", "--set", "env_kwargs.g=2").status == 0
    options = {"num_envs": 2, "num_steps": 8, "batch_size": 16, "hidden": (8,), "gamma": 0.9}
    agent = PPO("Pendulum-v1", seed=5, lr=rlkit.Linear(1e-2, 0, 64), env_kwargs={"g": 2}, **options)
    agent.train(32)
    assert_same_weights(rlkit.load("run"), agent)


def test_slot_options_reach_the_chosen_or_the_default_module(cli):
    line = "train dqn CartPole-v1 --steps 8 --set"
    assert cli(f"{line} storage.temperature=0.5 --set storage=hot_cold --out chosen").status == 0
    assert cli(f"{line} storage.capacity=1e2 --out default").status == 0
    assert rlkit.load("chosen").storage.config["temperature"] == 0.5
    assert rlkit.load("default").storage.config["capacity"] == 100


def test_without_out_the_run_lands_under_runs_and_says_where(cli):
    status, out, _ = cli(f"train ppo lab/Eventful-v0 --steps 2 {SMALL}")
    (folder,) = Path("runs/ppo-lab-Eventful-v0").iterdir()
    assert status == 0
    assert f"rlkit eval {folder}" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train pop CartPole-v1", "Did you mean 'ppo'?"),
        ("train ppo CartPol-v1", "CartPole"),
        ("train [/bold] CartPole-v1", "'[/bold]'"),
        ("train dqn Pendulum-v1", "Discrete"),
        ("train ppo CartPole-v1 --set gama=0.9", "--set gama=0.9: "),
        ("train ppo CartPole-v1 --set gamma=2", "at most 1"),
        ("train ppo CartPole-v1 --set encoder=mnih_cnn", "image"),
        ("train ppo CartPole-v1 --set env_kwargs.g=1", "'g'"),
        ("train ppo CartPole-v1 --set wrappers=Nope", "no wrapper 'Nope'"),
        ("train ppo CartPole-v1 --set device=gpu0", "gpu0"),
        ("train ppo CartPole-v1 --set tag=a --out b", "Keep one"),
        ("train dqn CartPole-v1 --set storage.capcity=9", "Did you mean 'capacity'?"),
        ("train ppo CartPole-v1 --steps 1.5", "whole number"),
        ("train ppo CartPole-v1 --steps 0", "at least 1"),
        ("train ppo CartPole-v1 --seed -1", "at least 0"),
        ("train ppo CartPole-v1 --config absent.toml", "absent.toml"),
        ("train ppo CartPole-v1 --stepz 3", "--steps"),
        ("train ppo", "ENV"),
        ("resume absent", "does not exist"),
        ("eval absent --json", "does not exist"),
        ("eval absent --episodes 0", "--episodes"),
        ("eval absent --set lr=1", "keeps its options"),
        ("eval absent --set env_kwargs.g=1", "--env"),
        ("export absent policy.onnx", "does not exist"),
    ],
)
def test_a_mistake_is_a_short_message_and_leaves_nothing(cli, line, message):
    status, out, err = cli(line)
    assert (status, out) == (2, "")
    assert message in err
    assert len(err.splitlines()) <= 4
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "line",
    ["gama = 0.9", 'lr = "fast"', 'storage = "hotcold"', "storage.capacity = -1", "num_envs = 0"],
)
def test_what_the_agent_refuses_is_traced_to_its_line(cli, line):
    Path("run.toml").write_text(f"steps = 8\n{line}\ntau = 0.5\n")
    assert cli("train dqn CartPole-v1 --config run.toml").err.startswith(
        "Error: run.toml, line 2: "
    )


def test_a_folder_with_another_run_is_left_as_it_is(cli, run):
    before = contents(run)
    status, _, err = cli("train dqn CartPole-v1 --out run")
    assert (status, contents(run)) == (2, before)
    assert "rlkit resume" in err


def test_resuming_equals_training_straight_through(cli, run):
    assert "is finished, at 32 steps" in cli("resume run").out
    assert (
        cli("resume run --steps 10").status == cli("resume run/checkpoint --steps 22").status == 0
    )
    assert cli(f"train ppo CartPole-v1 --steps 64 --out straight {SMALL}").status == 0
    assert_same_weights(rlkit.load(run), rlkit.load("straight"))
    assert read_metrics(run)[-1]["steps"] == 64


def test_a_bare_checkpoint_is_saved_back_even_when_interrupted(cli, monkeypatch):
    PPO("lab/Eventful-v0", num_envs=1).save("bare")
    with monkeypatch.context() as patch:
        patch.setattr(Eventful, "at_fifth_step", lambda: signal.raise_signal(signal.SIGINT))
        status, _, err = cli("resume bare --steps 12")
    assert (status, rlkit.load("bare").steps) == (130, 5)
    assert "rlkit resume bare" in err
    assert cli("resume bare").status == 0
    assert rlkit.load("bare").steps == 12


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_process_prints_the_command_that_finishes_its_budget(tmp_path, number):
    (tmp_path / "my_envs.py").write_text(LOCAL_ENV)
    program = Path(sys.executable).with_name("rlkit")
    stopped = subprocess.run(
        [program, *f"train ppo my_envs:Pole-v0 --steps 64 --out run {SMALL}".split()],
        cwd=tmp_path,
        env={**os.environ, "SEND_SIGNAL": str(number.value)},
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job's is off
        capture_output=True,
        text=True,
    )
    assert stopped.returncode == 128 + number
    assert "Traceback" not in stopped.stderr
    assert read_metrics(tmp_path / "run")[-1]["steps"] == 40  # both copies finish the step
    advice = stopped.stderr.rpartition("Continue with: rlkit ")[2].split()
    subprocess.run([program, *advice], cwd=tmp_path, check=True)
    assert read_metrics(tmp_path / "run")[-1]["steps"] == 64


def test_eval_json_is_all_that_stdout_holds(cli):
    cli(f"train ppo lab/Eventful-v0 --steps 2 --set env_kwargs.length=3 --out run {SMALL}")
    status, out, err = cli("eval run --episodes 2 --json")
    assert status == 0
    assert json.loads(out) == {
        "mean_return": 3,
        "returns": [3, 3],
        "lengths": [3, 3],
        "success_rate": None,
        "steps": 2,
    }
    assert "from Python" in err
    assert "from C" in err


def test_eval_scores_as_the_library_does_and_changes_nothing(cli, run):
    before = contents(run)
    result = rlkit.load(run).eval(3, deterministic=False, seed=7)
    line = "eval run --episodes 3 --stochastic --seed 7"
    assert json.loads(cli(line, "--json").out)["returns"] == list(result.returns)
    assert f"Mean return:  {result.mean_return:.2f}" in cli(line).out
    assert contents(run) == before


def test_env_supplies_what_the_checkpoint_cannot_make(cli):
    PPO(lambda: Counter(), num_envs=1, run_dir="run").train(2)
    for command in ("eval run", "resume run --steps 2"):
        status, _, err = cli(command)
        assert status == 2
        assert "--env" in err
        assert cli(f"{command} --env Counter-v0").status == 0
    assert cli("eval run --env CartPole-v1").status == 2


def test_the_printed_command_restores_a_wrapper_of_ones_own(cli):
    Path("paying.py").write_text(LOCAL_WRAPPER)
    Path("run.toml").write_text('env_kwargs.length = 3\n[[wrappers]]\nname = "paying:Pay"\npay = 5')
    out = cli(f"train ppo Counter-v0 --steps 2 --config run.toml --out run {SMALL}").out
    assert "--set wrappers=" in cli("eval run").err
    advice = shlex.split(out.rpartition("rlkit eval")[2])
    assert json.loads(cli("eval --json", *advice).out)["mean_return"] == 3 * 5


def test_a_video_has_a_frame_for_each_state(cli, run):
    imageio = pytest.importorskip("imageio.v2")
    (length,) = json.loads(cli("eval run --episodes 1 --json --video clip.mp4").out)["lengths"]
    assert len(imageio.mimread("clip.mp4")) == length + 1


def test_a_damaged_checkpoint_is_a_message(cli, run):
    next(run.glob("checkpoint/*.safetensors")).write_bytes(b"")
    status, _, err = cli("eval run")
    assert status == 2
    assert "truncated" in err


def test_resume_says_when_the_cold_tier_moves_and_takes_its_place(cli, tmp_path):
    def directory():
        return read_header("run")["modules"]["storage"]["config"]["directory"]

    tiers = "--set storage=hot_cold --set storage.hot_capacity=8 --set storage.directory=cold"
    assert cli(f"train dqn CartPole-v1 --no-recipe --steps 16 --out run {tiers}").status == 0
    kept = cli("resume run --steps 8 --set storage.directory=other")
    assert (kept.status, "Warning" in kept.err, directory()) == (0, False, "other")
    assert "only its directory" in cli("resume run --set storage.alpha=2").err
    moved = cli("resume run --steps 8")
    assert (moved.status, directory()) == (0, None)
    assert "The cold tier was in 'other'" in moved.err
    for typed, meant in (("1e3", "1e3"), ("none", None)):
        assert cli(f"resume run --steps 8 --set storage.directory={typed}").status == 0
        assert directory() == meant
