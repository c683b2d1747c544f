import pytest

from rlkit.agent import SAC
from rlkit.common.errors import ConfigError
from rlkit.env import make_bullet_env
from tests.extras.support import (
    assert_command_line_works,
    assert_resumes,
    assert_trains_saves_and_evaluates,
    collector_of,
)
from tests.rollout.support import assert_same, run


def test_every_spelling_gives_the_same_robot():
    results = []
    for form in (make_bullet_env(device="cpu"), "bullet/Ant", "AntBulletEnv-v0"):
        with collector_of(form) as collector:
            results.append(run(collector, 5))
    assert_same(*results[:2])
    assert_same(*results[1:])


@pytest.mark.parametrize("robot", ["Ant", "Hopper", "InvertedPendulum", "Reacher"])
def test_episodes_resume_exactly(robot):
    assert_resumes(make_bullet_env(robot, num_envs=2, max_episode_steps=30), 70)


def test_the_time_limit_truncates():
    with collector_of(make_bullet_env("HalfCheetah", max_episode_steps=3)) as collector:
        rows = run(collector, 3)
    assert (rows.truncated.tolist(), rows.terminated.any()) == ([False, False, True], False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "Hoper"}, "HopperBulletEnv-v0"),
        ({"env_id": "CartPole-v1"}, "not a PyBullet env"),
        ({"parallel": True}, "num_workers"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        make_bullet_env(**options)


def test_sac_trains_saves_and_evaluates(tmp_path):
    agent = SAC(make_bullet_env("Hopper", max_episode_steps=20), learning_starts=16, batch_size=8)
    assert_trains_saves_and_evaluates(agent, 30, tmp_path / "saved")


def test_the_command_line_reaches_it(cli):
    assert_command_line_works(cli, "bullet/Hopper", "max_episode_steps=5")
