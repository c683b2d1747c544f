from pathlib import Path

import pytest

from rlkit.evaluation import read_results

FILE = """
agents = ["dqn"]
seeds = 2
[tasks.CartPole-v1]
steps = 500
[tasks.Acrobot-v1]
[grid]
storage = ["uniform", "prioritized"]
"""


def test_one_command_leaves_scores_a_verdict_and_a_report(cli):
    line = "benchmark --agent ppo --task CartPole-v1 --variant plain --variant fast:lr=0.01"
    line += " --variant fast:gamma=0.9 --steps 64 --seeds 2 --episodes 2 --set eval_every=32"
    status, out, err = cli(f"{line} --no-recipe --jobs 1 --out b")
    assert status == 0, err
    assert "[4/4] ppo fast on CartPole-v1 with seed 2" in err
    assert "ppo fast" in out
    assert len(list(Path("b/report").glob("*.html"))) == 1
    configs = {run.method: run.config for run in read_results("b/results.jsonl")}
    assert (configs["ppo fast"]["gamma"], configs["ppo plain"]["gamma"]) == (0.9, 0.99)


def test_failed_runs_are_shown_and_give_status_1(cli):
    line = "benchmark --agent ppo --task CartPole-v1 --steps 1e6 --seeds 1 --timeout 0.01 --out b"
    status, _, err = cli(line)
    assert status == 1
    assert "FAILED. It was stopped at the limit" in err
    assert "rlkit benchmark b --retry" in err


def test_flags_beat_the_file(cli):
    Path("b.toml").write_text(FILE)
    lines = cli("benchmark b.toml --dry-run").out.splitlines()
    assert lines[0].startswith("dqn uniform on CartPole-v1: 500 steps, from the hub's recipe")
    assert lines[-1] == "2 methods × 2 tasks × 2 seeds: 8 runs"
    flags = "--task CartPole-v1 --steps 7 --grid storage=hot_cold --seeds 4,5,6 --no-recipe"
    assert cli(f"benchmark b.toml --dry-run {flags}").out.splitlines() == [
        "dqn hot_cold on CartPole-v1: 7 steps",
        "1 method × 1 task × 3 seeds: 3 runs",
    ]
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agent ppo", "needs tasks"),
        ("--task CartPole-v1", "No agent is named"),
        ("b.toml --variant lr=0.1", "give it a name first"),
        ("b.toml --set storage=hot_cold", "--set storage=hot_cold: every run has another storage"),
        ("b.toml --set gama=0.9", "and 3 more: --set gama=0.9: DQN has no option 'gama'"),
        ("b.toml --dry-run --jobs 4 --threads 2", "4 jobs need a thread each"),
        ("b.toml --dry-run --out .", "holds other files"),
        ("b.toml --jobs 0", "--jobs must be"),
        ("b.toml --task CartPole-v1,CartPole-v1", "twice"),
        ("missing.toml", "cannot be read"),
        (".", "no benchmark was begun there"),
        (". --seeds 3", "resumed as it was planned"),
    ],
)
def test_a_mistake_is_a_message(cli, flags, message):
    Path("b.toml").write_text(FILE)
    status, _, err = cli(f"benchmark {flags}")
    assert (status, message in err) == (2, True), err
    assert not Path("runs").exists()
