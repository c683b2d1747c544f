"""Runs that are broken on purpose, and sound ones."""

import json
import math
import shutil
import time

import gymnasium as gym
import numpy as np
import pytest

from rlkit.agent import DQN, PPO, SAC
from rlkit.agent.core import saving
from rlkit.common.errors import CheckpointError, EnvError, TrainingError
from rlkit.doctor import check_run
from rlkit.evaluation.results import Results, Run
from rlkit.evaluation.results_file import write_results
from rlkit.hub.loading import locate
from rlkit.run import read_metrics
from rlkit.run.folder import RunFolder
from tests.doctor.support import build, codes, the
from tests.envs import Counter, Spaces

SHARP = "storage=hot_cold storage.temperature=0.05 storage.floor=0 storage.clip=6"
EARLY = "learning_starts=200 log_every=200"


def train(folder, agent, env, steps, *flags):
    with build(agent, env, *flags, run_dir=folder) as built:
        built.train(steps)
    return folder


def forge(folder, agent, env, rows, *flags):
    """A real agent's folder with these metrics, for what takes too long to happen."""
    with build(agent, env, *flags) as built:
        run = RunFolder.create(folder)
        with run.writing(saving.header(built), 0):
            for count, row in enumerate(rows, 1):
                run.log({"steps": 2_000 * count, "episodes": 10 * count, "updates": count, **row})
    return folder


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return train(tmp_path_factory.mktemp("sound"), "ppo", "CartPole-v1", 12_000)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """It is chaotic, so the CPU's rounding decides its return and whether its entropy collapses."""
    return train(tmp_path_factory.mktemp("broken"), "ppo", "CartPole-v1", 6_000, "lr=0.3")


def test_a_sound_run_is_quiet(sound):
    assert check_run(sound).problems == ()


def test_a_huge_lr_is_found_and_the_advice_cures_it(broken, tmp_path):
    diagnosis, rows = check_run(broken), read_metrics(broken)
    assert codes(diagnosis) - {"entropy-collapse"} == {"kl-spike"}
    worst = max(rows, key=lambda row: row.get("approx_kl", 0))
    assert the(diagnosis, "kl-spike").step == worst["steps"]
    cured = train(tmp_path, "ppo", "CartPole-v1", 6_000, "lr=0.3", *diagnosis.settings)
    assert check_run(cured).ok
    assert max(row.get("approx_kl", 0) for row in read_metrics(cured)) < 0.05
    assert read_metrics(cured)[-1]["episode_return"] > 30  # chance is 22


@pytest.mark.parametrize(
    ("agent", "env", "steps", "flags", "code"),
    [
        ("a2c", "CartPole-v1", 4_000, "lr=1", "entropy-collapse"),
        ("ppo", "CartPole-v1", 10_000, "ent_coef=5 num_epochs=2", "entropy-too-high"),
        ("ppo", "CartPole-v1", 10_000, "vf_coef=0 num_epochs=2", "critic-blind"),
        ("ppo", "MountainCar-v0", 10_000, "num_epochs=1", "no-reward"),
        ("dqn", "CartPole-v1", 800, f"{EARLY} lr=0.01 target_every=1", "q-divergence"),
        ("dqn", "CartPole-v1", 2_000, f"{EARLY} train_every=4 {SHARP}", "replay-collapse"),
        ("dqn", "CartPole-v1", 300, "", "no-updates"),
        ("ppo", "CartPole-v1", 304, "", "no-updates"),
    ],
)
def test_a_planted_fault_is_found_and_its_advice_builds(agent, env, steps, flags, code, tmp_path):
    diagnosis = check_run(train(tmp_path, agent, env, steps, *flags.split()))
    assert codes(diagnosis) == {code}
    assert diagnosis.settings
    build(agent, env, *flags.split(), *diagnosis.settings).close()


def test_a_slow_env_is_a_bottleneck_but_a_cheap_one_is_not(tmp_path):
    def slow():
        return gym.wrappers.TransformReward(Counter(), lambda r: time.sleep(0.005) or r)

    PPO(slow, num_steps=8, num_epochs=1, log_every=64, run_dir=tmp_path / "slow").train(192)
    assert "env-bottleneck" in codes(check_run(tmp_path / "slow"))
    cheap = [{"env_share": 0.9, "steps_per_second": 20_000}] * 4
    assert check_run(forge(tmp_path / "cheap", "ppo", "CartPole-v1", cheap)).ok


def test_a_sure_policy_and_an_idle_critic_are_problems_only_if_the_return_is_poor(tmp_path):
    figures = {"entropy": 1e-4, "explained_variance": 0, "value_target": 99, "value_target_std": 9}

    def ending_at(final):
        rows = [{"episode_return": 20}] + [{"episode_return": final, **figures}] * 20
        return check_run(forge(tmp_path / str(final), "ppo", "CartPole-v1", rows))

    assert codes(ending_at(500)) == set()
    assert codes(ending_at(21)) == {"entropy-collapse", "critic-blind"}


def test_a_return_that_is_lost_again_is_a_collapse(tmp_path):
    rows = [{"episode_return": x} for x in (20, 200, 400, 300, 100, 30)]
    finding = the(check_run(forge(tmp_path, "ppo", "CartPole-v1", rows)), "return-collapse")
    assert (finding.level, finding.step) == ("problem", 6_000)


def test_a_fine_tuned_run_need_not_rise(tmp_path):
    def lessons(agent, name):
        agent.train(10_000)
        return codes(check_run(tmp_path / name))

    first = PPO(lambda: Counter(50), num_epochs=1, run_dir=tmp_path / "first")
    assert "no-reward" in lessons(first, "first")
    assert lessons(first.finetune(run_dir=tmp_path / "second"), "second") == set()


def test_a_mask_that_leaves_one_action_is_no_collapse(tmp_path):
    class Forced(Spaces):
        def observe(self):
            return super().observe()[0], {"action_mask": [0, 1, 0]}

    PPO(Forced, num_epochs=1, run_dir=tmp_path).train(3_100)
    assert read_metrics(tmp_path)[-1]["entropy"] == pytest.approx(0, abs=1e-6)
    assert codes(check_run(tmp_path)) <= {"env-bottleneck"}  # which depends on the machine's load


ON = {"approx_kl": 5.0, "explained_variance": 0.0, "value_target": -300, "value_target_std": 50}
OFF = {"value_target": 1e9, "peak_reward": 1.0}
EVERYONE = [
    *[(name, "CartPole-v1", ON, "") for name in ("a2c", "ppg", "daac", "drac", "drdaac")],
    *[(name, "Pendulum-v1", ON, "") for name in ("ppo", "impala", "echorl")],
    ("ppo", "Pendulum-v1", ON, "distribution.initial_log_std=-5 lr=linear(0.1,0,1e5)"),
    ("ppo", "MiniGrid-Empty-5x5-v0", ON, "clip_range=9"),
    ("grpo", "CartPole-v1", {"approx_kl": 5.0}, ""),
    ("dqn", "FrozenLake-v1", OFF, "storage=prioritized target_every=1 double=false"),
    ("sac_discrete", "CartPole-v1", OFF, "ent_coef=0"),
    ("sac", "Pendulum-v1", OFF, "target_entropy=-50 tau=1"),
    *[(name, "Pendulum-v1", OFF, "storage=hot_cold tau=1") for name in ("ddpg", "td3")],
]


@pytest.mark.parametrize(("agent", "env", "figures", "flags"), EVERYONE)
def test_every_agent_accepts_what_is_suggested_to_it(agent, env, figures, flags, tmp_path):
    row = {"episode_return": -7.0, "grad_norm": math.nan, "env_share": 0.9, "steps_per_second": 9}
    row |= {"size": 9_000, "effective_sample_size": 2, **figures}
    row |= {} if agent in ("dqn", "ddpg", "td3") else {"entropy": -9.0}
    diagnosis = check_run(forge(tmp_path, agent, env, [row] * 20, *flags.split()))
    assert {"not-finite", "no-reward", "replay-collapse"} <= codes(diagnosis)
    for settings in {finding.settings for finding in diagnosis.findings} | {diagnosis.settings}:
        build(agent, env, *flags.split(), *settings).close()


def test_an_endless_run_gets_a_time_limit(tmp_path):
    rows = [{"episodes": 0, "env_share": 0.1}] * 5
    diagnosis = check_run(forge(tmp_path, "dqn", "CliffWalking-v1", rows))
    assert codes(diagnosis) == {"episode-endless"}
    build("dqn", "CliffWalking-v1", *diagnosis.settings).close()


def test_the_logged_targets_are_those_of_the_critic(backend):
    """Every episode is one step that pays 1, so every target is 1."""
    small = {"hidden": (4,), "batch_size": 8}
    env = Counter(1, "terminated")
    row = PPO(env, num_steps=8, **small).train(8)
    assert (row["value_target"], row["value_target_std"]) == pytest.approx((1, 0), abs=1e-5)
    row = DQN(env, learning_starts=8, **small).train(16)
    assert (row["value_target"], row["peak_reward"]) == (1, 1)
    env.action_space = gym.spaces.Box(-1, 1)
    row = SAC(env, learning_starts=8, **small).train(16)
    assert (row["value_target"], row["peak_reward"]) == (1, 1)


def test_the_entropy_limit_counts_the_allowed_choices():
    class Masked(Spaces):
        def observe(self):
            return super().observe()[0], {"action_mask": [1, 0, 1, 1, 1, 0, 1]}

    env = Masked(action_space=gym.spaces.MultiDiscrete([3, 4]))
    row = PPO(env, num_steps=8, num_epochs=1).train(8)
    assert row["entropy_limit"] == pytest.approx(np.log(2 * 3))


def test_a_benchmark_has_each_run_checked_and_its_failures_named(sound, broken, tmp_path):
    for name, run in {"a/1": sound, "b/1": broken, "c/1": sound}.items():
        shutil.copytree(run, tmp_path / "runs" / name)
    (tmp_path / "runs/c/1/config.json").write_text("{")
    runs = [Run("a", "task", 1, 1.0), Run("d", "task", 1, status="failed", error="Out of memory")]
    write_results(Results(runs), tmp_path / "results.jsonl")
    diagnosis = check_run(tmp_path)
    assert {(finding.run, finding.code) for finding in diagnosis.problems} == {
        (None, "run-failed"),
        ("runs/b/1", "kl-spike"),
        *(("runs/b/1", code) for code in codes(check_run(broken))),
        ("runs/c/1", "unreadable"),
    }
    assert "Out of memory" in the(diagnosis, "run-failed").seen


def test_a_run_that_stopped_short_says_where(tmp_path):
    def fail(reward):
        if env.unwrapped.episode == 5:
            raise KeyboardInterrupt
        return reward

    env = gym.wrappers.TransformReward(Counter(2), fail)
    with pytest.raises(KeyboardInterrupt):
        PPO(env, run_dir=tmp_path).train(5_000)
    assert "step 10 of 5,000" in the(check_run(tmp_path), "unfinished").seen


def test_metrics_that_cannot_be_read_are_not_taken_for_health(broken, tmp_path):
    file = shutil.copytree(broken, tmp_path / "run") / "metrics.jsonl"
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])
    assert the(check_run(file.parent), "torn-metrics").level == "info"
    for edited in (whole.replace(b"\n", b"\r"), whole[:-1]):
        file.write_bytes(edited)
        assert codes(check_run(file.parent)) == codes(check_run(broken))
    file.write_bytes(b"")
    assert codes(check_run(file.parent)) == {"no-metrics"}


@pytest.mark.parametrize(
    ("part", "words"),
    [("checkpoint", "Give the whole folder"), ("metrics.jsonl", "only a part"), ("x/y", "is no")],
)
def test_what_is_no_run_is_refused(sound, part, words):
    with pytest.raises(CheckpointError, match=words):
        check_run(sound / part)


def test_the_command_exits_with_0_or_1_and_prints_the_flags(sound, broken, cli):
    assert cli("doctor", sound).status == 0
    text, data = cli("doctor", broken), cli("doctor --json", broken)
    assert text.status == data.status == 1
    assert "--set lr=0.0003" in text.out
    assert json.loads(data.out) == check_run(broken).to_json()
    refused = cli("doctor --set env_kwargs.g=1", sound)
    assert (refused.status, "is for an env" in refused.err) == (2, True)


def test_a_run_that_diverged_is_a_problem_with_a_cure(tmp_path):
    agent = PPO("CartPole-v1", lr=1e30, num_envs=2, num_steps=16, run_dir=tmp_path)
    with pytest.raises(TrainingError) as error:
        agent.train(1_000)
    diagnosis = check_run(tmp_path)
    finding = the(diagnosis, "not-finite")
    assert (finding.level, finding.step) == ("problem", agent.steps)
    assert str(error.value) in finding.seen
    assert "lr=0.0003" in diagnosis.settings
    assert "unfinished" not in {finding.code for finding in diagnosis.findings}
    agent.reset()
    assert "not-finite" in codes(check_run(tmp_path / "previous" / "1"))
    assert check_run(tmp_path).ok


def test_an_error_is_a_problem_until_the_run_goes_on(tmp_path):
    faults = [OSError("the cable is loose")]

    def fail(reward):
        if env.unwrapped.episode == 5 and faults:
            raise faults.pop()
        return reward

    env = gym.wrappers.TransformReward(Counter(2), fail)
    agent = PPO(env, num_steps=8, run_dir=tmp_path)
    with pytest.raises(EnvError):
        agent.train(32)
    assert "the cable is loose" in the(check_run(tmp_path), "run-failed").seen
    record = (tmp_path / "error.json").read_bytes()
    (tmp_path / "error.json").write_bytes(record[:-9])
    with pytest.raises(CheckpointError, match=r"error.json is damaged"):
        check_run(tmp_path)
    agent.train(32)
    assert "run-failed" not in codes(check_run(tmp_path))


def test_a_run_that_stopped_early_is_not_called_unfinished(tmp_path):
    logger = {"early_stopping": {"threshold": 1}}
    PPO("CartPole-v1", eval_every=100, logger=logger, run_dir=tmp_path).train(1_000)
    diagnosis = check_run(tmp_path)
    assert [finding.code for finding in diagnosis.findings] == ["trained", "stopped-early"]
    assert "threshold of 1" in the(diagnosis, "stopped-early").seen


def test_a_packed_model_is_not_taken_for_a_healthy_benchmark():
    with pytest.raises(CheckpointError, match="is a packed model"):
        check_run(locate("hub:ppo/CartPole-v1"))
