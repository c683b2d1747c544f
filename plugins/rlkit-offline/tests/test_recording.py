import multiprocessing
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces
from offline_support import SMALL, Anything, episodes_of
from rlkit_offline import MinariLogger, record

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError, DataError, SpaceError, StorageError

SHORT = {"env_kwargs": {"max_episode_steps": 12}, "num_envs": 2}


def recorder(dataset, **options):
    """It acts at random, and some of its episodes end in each way."""
    return DQN("CartPole-v1", logger=MinariLogger(dataset), **SMALL, **SHORT, **options)


def whole_run(steps):
    recorder("whole-v0").train(steps)
    return episodes_of("whole-v0")


@pytest.mark.parametrize(
    "how",
    [{}, {"num_workers": 2}, {"num_workers": 1, "scheduler": "bandwidth_aware"}],
    ids=["in step", "workers", "scheduler"],
)
def test_each_recorded_step_is_one_that_the_env_would_take(how):
    logger = {"name": "minari", "dataset": "cartpole/ppo-v0"}
    with PPO("CartPole-v1", logger=logger, **SHORT, **how) as agent:
        metrics = agent.train(100)
    data, env = minari.load_dataset("cartpole/ppo-v0"), gym.make("CartPole-v1").unwrapped
    assert len(data) == metrics["episodes"] == metrics["recorded_episodes"] >= 100 // 12 - 2
    assert list(minari.list_local_datasets()) == ["cartpole/ppo-v0"]
    for episode in data:
        env.reset()
        env.state = episode.observations[0]
        for step, action in enumerate(episode.actions):
            obs, reward, terminated, _, _ = env.step(action)
            assert obs == pytest.approx(episode.observations[step + 1], abs=1e-5)
            assert (reward, terminated) == (episode.rewards[step], episode.terminations[step])
            assert episode.truncations[step] == (step == 11)


def test_split_calls_and_a_reload_give_the_same_data_set(tmp_path):
    agent = recorder("split-v0")
    agent.train(6)
    agent.train(24)
    rlkit.load(agent.save(tmp_path / "saved")).train(50)
    assert episodes_of("split-v0") == whole_run(80)


def train_until_killed(run, moment):
    """The kill comes after the checkpoint of step 30, and by that of step 60."""
    agent, replace = recorder("killed-v0", run_dir=run, save_every=30), Path.replace

    def kill_if(due):
        if due:
            os.kill(os.getpid(), signal.SIGKILL)

    def replace_unless_killed(source, target):
        kill_if(agent.steps > 30 and target.name == moment)
        return replace(source, target)

    Path.replace = replace_unless_killed
    agent.train(200, callbacks=[lambda agent: kill_if(agent.steps == moment)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("moment", [56, "main_data.hdf5", "metadata.json", "manifest.json"])
def test_after_a_kill_no_episode_is_lost_or_doubled(tmp_path, moment):
    arguments = tmp_path / "run", moment
    process = multiprocessing.get_context("fork").Process(target=train_until_killed, args=arguments)
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    left, expected = episodes_of("killed-v0"), whole_run(80)
    assert left == expected[: len(left)]
    agent = rlkit.load(tmp_path / "run")
    assert agent.steps == 30
    assert (len(left) > agent.logger.episodes) == (moment == "manifest.json")
    agent.train(50)
    assert episodes_of("killed-v0") == expected
    assert minari.load_dataset("killed-v0").total_steps == sum(len(e[2]) for e in expected)


def test_an_episode_that_a_restart_breaks_off_is_kept_as_truncated(tmp_path):
    agent = PPO(Anything, num_envs=1, logger=MinariLogger("cut-v0"))
    agent.train(5)
    with pytest.warns(rlkit.RlkitWarning, match="start new episodes"):
        rlkit.load(agent.save(tmp_path / "saved"), Anything).train(3)
    ends = [episode[-1] for episode in episodes_of("cut-v0")]
    assert ends == [[False, False, True], [False, True], [False, False, True]]


def test_a_logger_that_comes_in_late_records_only_whole_episodes():
    agent = PPO(Anything, num_envs=1)
    agent.train(1)
    agent.set(logger=MinariLogger("late-v0")).train(5)
    assert [len(episode) for episode in minari.load_dataset("late-v0")] == [3]


def test_another_data_set_is_never_overwritten(tmp_path):
    agent = recorder("mine-v0")
    agent.train(30)
    agent.save(tmp_path / "earlier")
    agent.train(30)
    before = episodes_of("mine-v0")
    with pytest.raises(DataError, match="cannot go on there"):
        rlkit.load(tmp_path / "earlier").train(30)
    for attempt in (
        lambda: recorder("mine-v0").train(30),
        lambda: agent.reset().train(30),
        lambda: record(agent, "mine-v0", 1),
    ):
        with pytest.raises(ConfigError, match="exists already"):
            attempt()
    assert episodes_of("mine-v0") == before


def test_two_runs_cannot_record_one_id_at_once():
    def intrude(agent):
        with pytest.raises(ConfigError, match="Another run is recording"):
            recorder("busy-v0").train(2)

    recorder("busy-v0").train(2, callbacks=[intrude])


def test_a_run_whose_data_set_is_gone_says_so_and_can_do_without(tmp_path, root):
    recorder("gone-v0", run_dir=tmp_path / "run").train(30)
    shutil.rmtree(root)
    with pytest.raises(DataError, match=r"has 0.*logger=None"):
        rlkit.load(tmp_path / "run").train(2)
    assert rlkit.load(tmp_path / "run", logger=None).train(2)["steps"] == 32


def test_a_full_disk_leaves_the_data_set_and_the_checkpoint_in_step(tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    agent = recorder("full-v0", run_dir=tmp_path / "run")
    agent.train(30)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copytree", full)
        with pytest.raises(StorageError, match="No space left"):
            agent.train(50)
    rlkit.load(tmp_path / "run").train(50)
    assert episodes_of("full-v0") == whole_run(80)


def test_images_are_kept_exactly():
    env, seen = Anything(spaces.Box(0, 255, (32, 32, 3), np.uint8)), []
    data = record(lambda obs: seen.append(obs) or [0.0], "pixels-v0", 1, env=env)
    assert np.array_equal(data[0].observations[:-1], seen)


def test_record_repeats_with_its_seed_and_samples_only_if_asked():
    agent = PPO("Pendulum-v1", env_kwargs={"max_episode_steps": 4})
    best, again, other = (record(agent, f"best-v{n}", 1, seed=s) for n, s in enumerate((1, 1, 2)))
    assert episodes_of(best.id) == episodes_of(again.id) != episodes_of(other.id)
    assert best[0].actions == pytest.approx(agent.act(best[0].observations[:-1]), abs=1e-6)
    sampled = record(agent, "sampled-v0", 1, deterministic=False)
    assert abs(sampled[0].actions - best[0].actions).max() > 0.1


@pytest.mark.parametrize(
    ("policy", "env", "error", "message"),
    [
        ("random", None, ConfigError, "Give env"),
        ("runs/ppo", Anything, ConfigError, "not a policy"),
        (lambda obs: [np.nan], Anything, SpaceError, "policy's action holds nan"),
        ("random", partial(Anything, spaces.Text(5)), SpaceError, "is text"),
        ("random", partial(Anything, spaces.Dict({"a/b": spaces.Discrete(2)})), SpaceError, "path"),
    ],
)
def test_a_recording_that_fails_leaves_no_data_set(policy, env, error, message):
    with pytest.raises(error, match=message):
        record(policy, "failed-v0", 1, env=env)
    assert not minari.list_local_datasets()
