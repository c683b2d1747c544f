import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import psutil
import pytest
import torch
from torch import nn

import rlkit
from rlkit.agent import PPO
from rlkit.benchmark import Benchmark
from rlkit.benchmark.folder import exclusively
from rlkit.common.errors import CheckpointError, ConfigError, RlkitWarning
from rlkit.evaluation import read_results
from rlkit.run import BestCheckpoint, Logger
from rlkit.xploit.encoder import MlpEncoder
from rlkit.xploit.storage import PrioritizedReplay

CART = "CartPole-v1"
SMALL = {"num_envs": 2, "num_steps": 16, "num_epochs": 1, "eval_every": 64, "save_every": 64}


def small(tasks=CART, **more):
    usual = {"set": SMALL, "steps": 128, "seeds": 1, "episodes": 3, "recipes": False}
    return Benchmark("ppo", tasks, **usual | more)


def outcomes(results):
    return [(run.method, run.seed, run.status, run.score, run.curve) for run in results]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("benchmark")
    return out, small(grid={"lr": [1e-3, 1e-2]}, seeds=2).run(out, jobs=1, command="as typed")


def test_a_run_is_the_agent_trained_by_hand(finished):
    out, results = finished
    run = next(run for run in results if (run.method, run.seed) == ("ppo lr=0.01", 2))
    agent = PPO(CART, seed=2, lr=1e-2, num_envs=2, num_steps=16, num_epochs=1)
    curve = [agent.eval().mean_return]
    for _ in range(2):
        agent.train(64)
        curve.append(agent.eval().mean_return)
    assert (run.curve.steps, run.curve.returns) == ((0, 64, 128), tuple(curve))
    assert run.score == agent.eval(3, seed=run.details["test_seed"]).mean_return
    assert run.details["test_seed"] != run.seed
    assert (run.config["lr"], run.details["command"]) == (0.01, "as typed")
    assert outcomes(read_results(out / "results.jsonl")) == outcomes(results)
    assert rlkit.load(out / "runs" / "ppo-lr=0.01" / CART / "2").steps == 128


def test_nothing_is_run_twice_and_a_narrower_plan_drops_nothing(finished, monkeypatch):
    out, results = finished
    monkeypatch.setattr(subprocess, "Popen", None)
    assert outcomes(small(grid={"lr": [1e-2]}).run(out)) == outcomes(results)
    assert outcomes(Benchmark.from_folder(out).run(out)) == outcomes(results)


def test_other_settings_under_an_old_name_are_refused(finished):
    out, _ = finished
    before = (out / "benchmark.json").read_bytes()
    with pytest.raises(ConfigError, match="steps=128, not 256"):
        small(grid={"lr": [1e-2]}, steps=256, seeds=[9]).run(out)
    assert (out / "benchmark.json").read_bytes() == before


def test_a_folder_has_one_writer_and_nobody_elses_files(finished, tmp_path):
    with exclusively(finished[0]), pytest.raises(CheckpointError, match="Another process"):
        Benchmark.from_folder(finished[0]).run(finished[0])
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(CheckpointError, match=r"holds other files \(thesis.tex\)"):
        small().run(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer format 2"),
        ({"trials": [{"method": "x"}]}, "cannot be read"),
        ({"trials": []}, "which benchmark.json lacks"),
    ],
)
def test_a_plan_that_cannot_be_trusted_is_refused(finished, tmp_path, change, message):
    plan = json.loads((finished[0] / "benchmark.json").read_text())
    (tmp_path / "benchmark.json").write_text(json.dumps(plan | change))
    (tmp_path / "results.jsonl").write_bytes((finished[0] / "results.jsonl").read_bytes())
    with pytest.raises(CheckpointError, match=message):
        Benchmark.from_folder(tmp_path)


@pytest.mark.slow
def test_own_modules_get_weights_from_the_seed_and_a_failed_run_is_kept_and_retried(tmp_path):
    fault = tmp_path / "fault"

    class Flaky(gym.Wrapper):
        def step(self, action):
            if fault.exists():
                raise OSError("the cable is loose")
            return super().step(action)

    def encoder():
        return nn.Linear(4, 5).requires_grad_(False)

    tasks = {"steady": {"env": CART}, "flaky": lambda: Flaky(gym.make(CART))}
    benchmark, out = small(tasks, variants={"mine": {"encoder": encoder}}, seeds=2), tmp_path / "b"
    fault.touch()
    results = benchmark.run(out, jobs=1)
    assert [run.status for run in results] == ["done", "failed"] * 2
    assert "the cable is loose" in results.runs[1].error
    assert "Traceback" in (out / "runs/ppo-mine/flaky/1.log").read_text()
    fault.unlink()
    assert outcomes(benchmark.run(out)) == outcomes(results)
    with pytest.warns(RlkitWarning, match="2 runs need objects or secrets"):
        assert outcomes(Benchmark.from_folder(out).run(out, retry=True)) == outcomes(results)
    mended = benchmark.run(out, retry=True, jobs=1)
    assert {run.status for run in mended} == {"done"}
    assert sum("tried again" in note and "cable is loose" in note for note in mended.notes) == 2
    first, second, again = (
        next(rlkit.load(out / "runs/ppo-mine" / place, encoder=encoder()).encoder.parameters())
        for place in ("steady/1", "steady/2", "flaky/1")
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, second)


def test_what_a_script_registers_reaches_the_runs(tmp_path, monkeypatch):
    class Short(gym.envs.classic_control.CartPoleEnv):
        pass

    class Own(MlpEncoder):
        pass

    spec = gym.envs.registration.EnvSpec("Short-v0", Short, max_episode_steps=3)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    rlkit.registry.entries("encoder")
    monkeypatch.setattr(rlkit.registry, "_entries", list(rlkit.registry._entries))
    rlkit.registry.add("encoder", "own", Own)
    tasks = {"Short-v0": {}, "made": lambda: gym.make("Short-v0")}
    results = small(tasks, grid={"encoder": ["own"]}).run(tmp_path, jobs=1)
    assert [(run.error, run.score, run.config["encoder"]) for run in results] == [
        (None, 3, "own")
    ] * 2


def test_a_module_given_as_an_object_serves_every_task_and_stays_new(tmp_path):
    replay, usual = PrioritizedReplay(alpha=0.7), {"steps": 32, "seeds": 1, "episodes": 1}
    tasks = {CART: {}, "Acrobot-v1": {}}
    benchmark = Benchmark("dqn", tasks, set={"storage": replay, "eval_every": None}, **usual)
    results = benchmark.run(tmp_path, jobs=1)
    assert [(run.error, run.config["storage.alpha"]) for run in results] == [(None, 0.7)] * 2
    assert rlkit.agent.DQN("MountainCar-v0", storage=replay).storage is replay


def test_a_run_with_an_own_logger_among_others_resumes(tmp_path):
    class Faulty(Logger):
        def on_log(self, agent, metrics):
            if agent.steps == 128 and not (tmp_path / "mended").exists():
                raise OSError("no room")

    (trial,) = small(variants={"a": {"logger": [Faulty(), BestCheckpoint()]}}).trials
    with pytest.raises(OSError, match="no room"):
        trial.run(tmp_path / "run")
    (tmp_path / "mended").touch()
    assert trial.run(tmp_path / "run").details["steps"] == 128


def test_a_folder_whose_env_cannot_be_made_here_is_left_as_it_is(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        spec = dataclasses.replace(gym.spec(CART), id="Elsewhere-v0")
        patch.setitem(gym.registry, spec.id, spec)
        small("Elsewhere-v0", steps=10**6).run(tmp_path, timeout=0.01)
    before = (tmp_path / "results.jsonl").read_bytes()
    with pytest.raises(ConfigError, match=r"Nothing was run.\n.*no env called 'Elsewhere-v0'"):
        Benchmark.from_folder(tmp_path).run(tmp_path, retry=True)
    assert (tmp_path / "results.jsonl").read_bytes() == before


def test_a_benchmark_given_for_a_run_names_one_of_its_runs(finished):
    with pytest.raises(CheckpointError, match=rf"is a benchmark.*ppo-lr=0.001/{CART}/1\."):
        rlkit.load(finished[0])


GATED = """
import os, time, gymnasium as gym

class Gate(gym.Wrapper):
    '''Training's 40th step waits for as long as the file "closed" is there.'''
    taken = 0

    def step(self, action):
        self.taken += 1
        while self.taken == 40 and os.path.exists("closed"):
            open("waiting", "w").close()
            time.sleep(0.01)
        return super().step(action)

    def state_dict(self):
        env = self.unwrapped
        return {"state": env.state, "rng": env.np_random.bit_generator.state, "taken": self.taken}

    def load_state_dict(self, saved):
        self.unwrapped.state, self.taken = saved["state"], saved["taken"]
        self.unwrapped.np_random.bit_generator.state = saved["rng"]
        self.unwrapped.steps_beyond_terminated = None

gym.register("Gated-v0", lambda: Gate(gym.make("CartPole-v1").unwrapped))
"""


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_benchmark_resumes_to_the_same_networks(tmp_path, stop):
    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "closed").touch()
    command = [sys.executable, "-m", "rlkit", "benchmark"]
    flags = "--agent ppo --task gated:Gated-v0 --steps 128 --seeds 1 --episodes 2 --out b".split()  # noqa: SIM905
    flags += ["--jobs", "1"]
    flags += [f"--set={key}={value}" for key, value in (SMALL | {"eval_every": "none"}).items()]
    process = subprocess.Popen([*command, *flags], cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while not (tmp_path / "waiting").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    if stop == signal.SIGINT:
        (tmp_path / "closed").unlink()
    said = process.communicate()[1]
    while any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers):
        time.sleep(0.02)
    (tmp_path / "closed").unlink(missing_ok=True)
    if stop == signal.SIGINT:
        assert (process.returncode, said.splitlines()[-1]) == (
            130,
            "Stopped. Continue with: rlkit benchmark b --jobs 1",
        )
    else:
        assert [run.status for run in read_results(tmp_path / "b/results.jsonl")] == ["unfinished"]

    here = Path.cwd()
    os.chdir(tmp_path)
    try:
        (run,) = Benchmark.from_folder("b").run("b")
    finally:
        os.chdir(here)
    assert run.status == "done", run.error
    unbroken = PPO(CART, num_envs=2, num_steps=16, num_epochs=1)
    unbroken.train(128)
    resumed = rlkit.load(tmp_path / "b/runs/ppo/gated-Gated-v0/1").state_dict()
    assert all(torch.equal(resumed[name], x) for name, x in unbroken.state_dict().items())


def test_new_settings_replace_a_run_that_failed_before_it_began(tmp_path, monkeypatch):
    out, mended, here = tmp_path / "b", tmp_path / "mended", os.getpid()

    def make():
        if os.getpid() != here and not mended.exists():
            raise OSError("no licence")
        return gym.make(CART).unwrapped

    monkeypatch.setitem(gym.registry, "Shy-v0", gym.envs.registration.EnvSpec("Shy-v0", make))
    (run,) = small("Shy-v0").run(out)
    assert (run.status, "no licence" in run.error) == ("failed", True)
    mended.touch()
    stale = small("Shy-v0", set=SMALL | {"lr": "Linear(1e-3, 0, steps=8)"})
    results = stale.run(out)
    assert [run.status for run in results] == ["done"]
    assert any("teach nothing" in note for note in results.notes)
    assert "teach nothing" in (out / "runs/ppo/Shy-v0/1.log").read_text()


def test_a_run_that_an_error_ended_is_read_as_failed(tmp_path):
    with pytest.raises(ZeroDivisionError):
        PPO(CART, run_dir=tmp_path).train(64, callbacks=lambda agent: 1 / 0)
    (run,) = rlkit.evaluation.read(tmp_path)
    assert (run.status, run.error) == ("failed", "ZeroDivisionError at step 8: division by zero")


@pytest.mark.filterwarnings("ignore:.*envs with other options")
def test_a_secret_reaches_the_env_and_no_file_but_the_checkpoint(tmp_path, monkeypatch):
    def make(api_key, fails=False):
        env = gym.make(CART).unwrapped
        if fails:
            env.step = lambda _: {}[f"api_key={api_key}"]
        return env if api_key == secret else None

    secret, spec = "hunter2", gym.envs.registration.EnvSpec("Keyed-v0", make)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    grid = {"env_kwargs.api_key": [secret], "env_kwargs.fails": [False, True]}
    results = small(spec.id, grid=grid).run(tmp_path, jobs=1, command=f"--set api_key={secret}")
    assert [run.status for run in results] == ["done", "failed"]
    assert "api_key=***" in results.runs[1].error
    assert results.runs[0].details["command"] == "--set api_key=***"
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert secret not in str(files)
    assert {f.name for f in files if secret.encode() in f.read_bytes()} == {"manifest.json"}

    monkeypatch.setattr(subprocess, "Popen", None)  # nothing is run with the stars for a key
    with pytest.warns(RlkitWarning, match="1 runs need objects or secrets"):
        Benchmark.from_folder(tmp_path).run(tmp_path, retry=True)
    assert outcomes(small(spec.id, grid=grid).run(tmp_path)) == outcomes(results)


def test_a_resumed_run_keeps_the_cold_tier_where_its_design_says(tmp_path):
    storage = {"name": "hot_cold", "directory": str(tmp_path / "cold")}
    (trial,) = Benchmark("dqn", CART, set={"storage": storage}, steps=2, seeds=1).trials
    with trial.build(tmp_path / "run") as agent:
        agent.train(1)
    with trial._resume(tmp_path / "run") as agent:
        assert agent.storage.directory == storage["directory"]
