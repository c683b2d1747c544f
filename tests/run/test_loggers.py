import shutil

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError
from rlkit.run import BestCheckpoint, EarlyStopping, Logger, Several, read_metrics
from rlkit.run.loggers.several import members_of


class Notes(Logger):
    def setup(self, context):
        self.events = []

    def on_log(self, agent, metrics):
        self.events.append(metrics["steps"])

    def close(self):
        self.events.append("closed")

    def state_dict(self):
        return {"events": self.events}

    def load_state_dict(self, state):
        self.events = list(state["events"])


def scalars(run, name):
    events = EventAccumulator(str(run / "logs" / "tensorboard")).Reload()
    return [(event.step, event.value) for event in events.Scalars(name)]


def test_tensorboard_shows_the_metrics_once_after_a_kill(tmp_path):
    run = tmp_path / "run"
    agent = PPO("CartPole-v1", run_dir=run, logger="tensorboard", log_every=64, num_steps=8)
    agent.train(128)
    shutil.copytree(run / "checkpoint", tmp_path / "earlier")
    agent.train(128)
    shutil.rmtree(run / "checkpoint")
    shutil.copytree(tmp_path / "earlier", run / "checkpoint")
    rlkit.load(run).train(64)
    assert scalars(run, "updates") == [(row["steps"], row["updates"]) for row in read_metrics(run)]
    assert [step for step, _ in scalars(run, "lr")] == [0, 64, 128, 192]


def test_a_reset_archives_the_loggers_files(tmp_path):
    agent = PPO("CartPole-v1", run_dir=tmp_path, logger="tensorboard")
    agent.train(16)
    agent.reset().train(8)
    assert [step for step, _ in scalars(tmp_path, "lr")] == [0, 8]
    assert [step for step, _ in scalars(tmp_path / "previous" / "1", "lr")] == [0, 16]


def test_a_logger_that_writes_files_needs_a_run_folder():
    with pytest.raises(ConfigError, match="Give run_dir or tag"):
        PPO("CartPole-v1", logger="tensorboard").train(8)


@pytest.mark.parametrize("cls", [PPO, DQN])
def test_setting_a_logger_changes_no_learning(cls):
    options = {"num_steps": 4} if cls is PPO else {"learning_starts": 8, "batch_size": 8}
    plain, logged = (cls("CartPole-v1", **options) for _ in range(2))
    plain.train(80)
    logged.train(40)
    logged.set(logger=Notes()).train(40)
    torch.testing.assert_close(logged.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert logged.logger.events == [80, "closed"]


def test_each_of_several_is_closed_after_an_error():
    agent = PPO("CartPole-v1", logger=Several([Notes(), Notes()]))
    with pytest.raises(ZeroDivisionError):
        agent.train(8, callbacks=lambda agent: 1 / 0)
    assert [member.events for member in agent.logger.members] == [[0, "closed"]] * 2


def test_an_unnamed_logger_is_given_again_and_gets_its_state(tmp_path):
    agent = PPO("CartPole-v1", logger=Notes())
    agent.train(8)
    agent.save(tmp_path)
    assert rlkit.load(tmp_path, logger=Notes()).logger.events == [0, 8, "closed"]
    assert rlkit.load(tmp_path, logger=None).logger is None
    assert agent.finetune().logger is None


def test_a_logger_is_refused_as_a_callback():
    with pytest.raises(ConfigError, match=r"set\(logger="):
        PPO("CartPole-v1").train(8, callbacks=[Notes()])


def kinds(agent):
    return [member.summary().partition("(")[0] for member in members_of(agent.logger)]


@pytest.mark.parametrize(
    "given",
    [
        ["best", {"name": "early_stopping", "patience": 3}],
        (BestCheckpoint(), EarlyStopping(patience=3)),
        {"best": True, "video": False, "early_stopping": {"patience": 3}},
        {"name": ["best", "early_stopping"], "early_stopping": {"patience": 3}},
        {"name": "best", "mode": "max", "early_stopping": {"patience": 3}},
    ],
)
def test_several_loggers_are_a_list_or_a_table(given, tmp_path):
    agent = rlkit.load(PPO("CartPole-v1", eval_every=8, logger=given).save(tmp_path))
    assert kinds(agent) == ["BestCheckpoint", "EarlyStopping"]
    assert agent.logger.members[1].patience == 3


def test_a_table_changes_some_loggers_and_the_others_keep_their_state():
    agent = PPO("CartPole-v1", eval_every=800, num_eval_episodes=1, logger=Notes())
    agent.train(8)
    agent.set(logger={"early_stopping": {"patience": 3}})
    assert kinds(agent) == ["Notes", "EarlyStopping"]
    assert agent.logger.members[0].events == [0, 8, "closed"]
    assert agent.set(logger=[]).logger is None


@pytest.mark.parametrize(
    ("given", "why"),
    [
        (["best", "bets"], "'best'"),
        ({"best": True, "vidoe": True}, "'video'"),
        ({"best": 3}, "true, false or a table"),
        ({"best": {"metrc": "x"}}, "'metric'"),
        (["best", "best"], "write over each other"),
        ([3], "takes loggers or their names"),
    ],
)
def test_a_mistake_among_several_loggers_is_named(given, why):
    with pytest.raises(ConfigError, match=why):
        PPO("CartPole-v1", eval_every=8, logger=given)


@pytest.mark.parametrize("members", [["tensorboard"] * 2, ["best", Several(["best"])]], ids=str)
def test_two_loggers_that_write_the_same_files_are_refused_at_any_depth(members):
    with pytest.raises(ConfigError, match="would write over each other"):
        Several(members)
