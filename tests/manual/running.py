"""Runs a page's examples as a reader would, in one session, but with little training."""

import gc
from dataclasses import replace
from pathlib import Path

import gymnasium
import pytest

import rlkit
from rlkit.agent import PPO, Agent
from rlkit.benchmark import Benchmark, planning
from rlkit.cli import main
from rlkit.evaluation import write_results
from tests.language.support import needs_data
from tests.manual.blocks import PAGES, blocks, needs
from tests.xploit.storage.bit_flipping import BitFlipping

STEPS = 1_032  # past PPO's first rollout and an off-policy agent's learning_starts
#: The pages whose `rlkit` commands run too. Those of the others are parsed.
FIRST_HOUR = ("README.md", "index.md")


def pages_to_run(*, with_extras):
    return [
        pytest.param(page, id=page.name, marks=[needs_data(name) for name in needs(page, "data")])
        for page in PAGES
        if any(block.runs for block in blocks(page)) and bool(needs(page, "extra")) == with_extras
    ]


def run_page(page, folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    monkeypatch.setattr(rlkit.registry, "_entries", [])
    monkeypatch.setattr(rlkit.registry, "_plugins", None)
    shorten(monkeypatch)
    names = {"__name__": "__main__", **(GIVEN.get(page.name, dict)() or {})}
    for block in blocks(page):
        if block.runs:
            exec(compile(block.source(), page, "exec"), names)
        for words in block.commands() if page.name in FIRST_HOUR else ():
            with pytest.raises(SystemExit) as stop:
                main(words)
            assert stop.value.code == 0, f"{page.name}:{block.line}: rlkit {' '.join(words)}"
    names.clear()
    gc.collect()


def shorten(monkeypatch):
    train, evaluate, trials, run = Agent.train, Agent.eval, planning.trials, Benchmark.run

    def train_briefly(agent, num_train_steps, **options):
        most = STEPS if agent.backbone is None else agent.num_envs
        return train(agent, min(num_train_steps, most), **options)

    def evaluate_briefly(agent, num_eval_episodes=10, **options):
        return evaluate(agent, min(num_eval_episodes, 1), **options)

    def brief_trials(cells, seeds):
        return [replace(trial, steps=64, episodes=1) for trial in trials(cells, seeds[:1])]

    def run_in_turn(benchmark, out, **options):
        results = run(benchmark, out, **options | {"jobs": 1})
        assert not results.select(status="failed").runs
        return results

    monkeypatch.setattr(Agent, "train", train_briefly)
    monkeypatch.setattr(Agent, "eval", evaluate_briefly)
    monkeypatch.setattr(planning, "trials", brief_trials)
    monkeypatch.setattr(Benchmark, "run", run_in_turn)


def _saved_runs():
    PPO("CartPole-v1", run_dir="runs/ppo-CartPole-v1/20260102-153000-4be1c2").train(8)
    PPO("Pendulum-v1").save("pendulum")


def _exported_policy():
    rlkit.hub.load_model("ppo", "CartPole-v1").export("policy.onnx")


def _replay_results():
    Path("runs/replay").mkdir(parents=True)
    results = rlkit.hub.load_curves("replay", env="CartPole-v1")
    write_results(results, "runs/replay/results.jsonl")


def _replay_results_and_monitor_logs():
    from stable_baselines3.common.monitor import Monitor

    _replay_results()
    for seed in range(5):
        Path(f"logs/ppo/{seed}").mkdir(parents=True)
        with Monitor(gymnasium.make("CartPole-v1"), f"logs/ppo/{seed}") as env:
            env.reset(seed=seed)
            while not env.step(0)[2]:
                pass


#: What a page's text takes the reader to have: files, and any names that the function returns.
GIVEN = {
    "checkpoints.md": _saved_runs,
    "deployment.md": _exported_policy,
    "evaluation.md": _replay_results_and_monitor_logs,
    "replay.md": lambda: {"goal_env": BitFlipping},
    "reports.md": _replay_results,
}
