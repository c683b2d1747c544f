"""The best checkpoint and early stopping, on evaluations whose returns are known."""

import shutil

import gymnasium as gym
import pytest
import torch

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import CheckpointError, ConfigError, RlkitWarning
from rlkit.run import read_metrics
from rlkit.run.loggers.best import read_best
from rlkit.run.resources import MEASURED


class Scripted(gym.Wrapper):
    """CartPole for one step, which pays `script[k]` when the agent is at step 8k."""

    def __init__(self, script):
        super().__init__(gym.make("CartPole-v1"))
        self.script, self.agent = script, None

    def step(self, action):
        return self.env.step(action)[0], self.script[self.agent.steps // 8], True, False, {}


def scripted(script, logger, run_dir=None):
    options = {"num_envs": 1, "num_steps": 8, "eval_every": 8, "num_eval_episodes": 1}
    env = Scripted(script)
    env.agent = PPO("CartPole-v1", env, run_dir=run_dir, logger=logger, **options)
    return env.agent


def loaded(script, path):
    env = Scripted(script)
    env.agent = rlkit.load(path, eval_env=env)
    return env.agent


def stopping(**options):
    return {"name": "early_stopping", **options}


@pytest.mark.parametrize(("mode", "value", "steps"), [("max", 5, 8), ("min", -2, 24)])
def test_the_first_best_evaluation_is_kept_with_its_weights(tmp_path, mode, value, steps):
    script = [1, 5, 5, -2, 3]
    scripted(script, {"name": "best", "mode": mode}, tmp_path).train(32)
    assert read_best(tmp_path / "best") == ("eval_return", mode, value, steps)
    (then := scripted(script, None)).train(steps)
    best = rlkit.load(tmp_path / "best")
    torch.testing.assert_close(best.state_dict(), then.state_dict(), rtol=0, atol=0)
    assert (best.steps, rlkit.load(tmp_path).steps) == (steps, 32)


def test_any_metric_can_choose_the_best_and_the_replay_is_left_out(tmp_path):
    logger = {"name": "best", "metric": "q_loss", "mode": "min"}
    options = {"learning_starts": 8, "batch_size": 8, "eval_every": 16, "num_eval_episodes": 1}
    DQN("CartPole-v1", run_dir=tmp_path, logger=logger, **options).train(64)
    lowest = min(read_metrics(tmp_path)[1:], key=lambda row: row["q_loss"])
    assert read_best(tmp_path / "best")[2:] == (lowest["q_loss"], lowest["steps"])
    assert len(rlkit.load(tmp_path / "best").storage) == 0


def test_a_best_that_is_newer_than_the_checkpoint_survives_a_kill(tmp_path):
    run = tmp_path / "run"

    def keep_what_a_kill_would_leave(agent):
        if agent.steps == 20:
            shutil.copytree(run, tmp_path / "killed")

    scripted([1, 2, 9, 0], "best", run).train(24, callbacks=keep_what_a_kill_would_leave)
    agent = loaded([1, 4, 3, 10], tmp_path / "killed")
    assert agent.steps == 0
    agent.train(16)
    assert read_best(tmp_path / "killed" / "best")[2:] == (9, 16)
    agent.train(8)
    assert read_best(tmp_path / "killed" / "best")[2:] == (10, 24)


def test_a_run_that_is_killed_while_loggers_take_its_first_row_resumes(tmp_path):
    class Copies(rlkit.Callback):
        def on_log(self, agent, metrics):
            shutil.copytree(agent.run_dir, tmp_path / "killed")

    scripted([1], "best", tmp_path / "run").train(0, callbacks=[Copies()])
    loaded([1, 0], tmp_path / "killed").train(8)
    assert [row["steps"] for row in read_metrics(tmp_path / "killed")] == [0, 8]


def test_a_reset_archives_the_best_and_lifts_the_stop(tmp_path):
    agent = scripted(script := [1, 9], ["best", stopping(threshold=9)], tmp_path)
    agent.train(80)
    script[:] = [1, 2, 0]
    assert agent.reset().train(16)["steps"] == 16
    assert read_best(tmp_path / "best").value == 2
    assert read_best(tmp_path / "previous" / "1" / "best").value == 9


def test_a_best_by_another_measure_is_not_overwritten(tmp_path):
    agent = scripted([1, 2, 0], "best", tmp_path)
    agent.train(8)
    with pytest.raises(CheckpointError, match=r"max of eval_return.*Move it"):
        agent.set(logger={"mode": "min"}).train(8)
    assert read_best(tmp_path / "best").value == 2


@pytest.mark.parametrize(
    ("options", "script", "steps", "why"),
    [
        ({"threshold": 3}, [1, 2, 3, 4], 16, "is 3, which reaches the threshold of 3"),
        ({"threshold": 0}, [1], 0, "threshold of 0"),
        ({"threshold": 1, "mode": "min"}, [3, 2, 0], 16, "is 0"),
        ({"threshold": 3, "min_steps": 20}, [5, 5, 5, 1, 4], 32, "is 4"),
        ({"patience": 2}, [1, 0, 2, 2, 1], 32, "in 2 evaluations, since 2 at step 16"),
        ({"patience": 2, "min_delta": 1}, [0, 1, 2, 2.5, 3], 32, "more than 1 in 2"),
        ({"patience": 1, "min_steps": 16}, [9, 0, 1, 2, 2], 32, "since 2 at step 24"),
        ({"patience": 1, "threshold": 9, "mode": "max"}, [1, 0], 8, "in 1 evaluation,"),
    ],
)
def test_training_stops_where_the_rule_says(options, script, steps, why):
    agent = scripted(script, stopping(**options))
    assert agent.stop_reason is None
    assert agent.train(800)["steps"] == steps
    assert why in agent.stop_reason


@pytest.mark.parametrize("pause", [12, 24, 28])
def test_a_resumed_run_stops_at_the_same_step(tmp_path, pause):
    script, logger = [1, 3, 2, 2, 2], stopping(patience=3)
    (whole := scripted(script, logger, tmp_path / "whole")).train(800)
    scripted(script, logger, tmp_path / "split").train(pause)
    (split := loaded(script, tmp_path / "split")).train(800)
    assert (split.steps, split.stop_reason) == (32, whole.stop_reason)
    ours, theirs = (read_metrics(tmp_path / name)[-1] for name in ("split", "whole"))
    assert {key for key in theirs if ours[key] != theirs[key]} <= MEASURED


def test_a_stopped_run_stays_stopped_until_its_rule_changes(tmp_path):
    script = [3, 2, 2, 2, 2, 2]
    scripted(script, ["best", stopping(patience=1)], tmp_path).train(800)
    agent = loaded(script, tmp_path)
    with pytest.warns(RlkitWarning, match="No step is taken.*since 3 at step 0"):
        assert agent.train(8)["steps"] == 8
    assert agent.set(logger={"early_stopping": {"patience": 3}}).train(800)["steps"] == 24
    assert agent.set(logger={"early_stopping": False}).train(16)["steps"] == 40
    assert type(agent.logger).__name__ == "BestCheckpoint"


@pytest.mark.parametrize(
    ("logger", "why"),
    [
        ("best", "Give it eval_every"),
        ("video", "Give it eval_every"),
        (stopping(patience=2), "Give it eval_every"),
        ("early_stopping", "never stop"),
        (stopping(threshold=1, min_delta=1), "is for patience"),
    ],
)
def test_what_could_have_no_effect_is_refused_at_once(logger, why):
    with pytest.raises(ConfigError, match=why):
        PPO("CartPole-v1", logger=logger)


@pytest.mark.parametrize("name", ["best", "video", "wandb"])
def test_what_writes_files_needs_a_run_folder(name):
    with pytest.raises(ConfigError, match="Give run_dir or tag"):
        scripted([0], name).train(8)


@pytest.mark.parametrize(
    ("metric", "why"), [("eval_retrun", "'eval_return'"), ("eval_success_rate", "no success")]
)
def test_a_metric_that_evaluations_lack_is_refused_and_frees_the_folder(tmp_path, metric, why):
    with pytest.raises(ConfigError, match=why):
        scripted([0], {"name": "best", "metric": metric}, tmp_path).train(8)
    assert scripted([0, 0], "best", tmp_path).train(8)["steps"] == 8


def test_a_refusal_at_step_0_keeps_a_checkpoint_that_was_there(tmp_path):
    agent = scripted([0], {"name": "best", "metric": "eval_retrun"}, tmp_path)
    agent.save(tmp_path)
    with pytest.raises(ConfigError):
        agent.train(8)
    assert rlkit.load(tmp_path).steps == 0


def test_a_metric_that_never_comes_gets_one_warning():
    with pytest.warns(RlkitWarning, match="Did you mean 'value_loss'") as caught:
        scripted([0] * 9, stopping(patience=1, metric="value_los")).train(64)
    assert len(caught) == 1
