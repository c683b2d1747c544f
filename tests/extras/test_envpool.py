"""EnvPool, and Procgen, which it builds."""

import numpy as np
import pytest

from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.env import EnvSource, make_envpool_env, make_procgen_env, pools
from rlkit.rollout import evaluate
from tests.extras.support import (
    assert_command_line_works,
    assert_resumes,
    assert_trains_saves_and_evaluates,
    collector_of,
)
from tests.rollout.support import assert_same, run

STAY = 4  # Procgen's action that does nothing


def test_a_terminal_observation_is_the_fallen_pole_and_no_reset_counts_as_a_step():
    with collector_of(make_envpool_env(num_envs=3)) as collector:
        rows = run(collector, 100)
    limit = np.radians(12)
    np.testing.assert_array_equal(np.abs(rows.next_obs[0][:, 2]) > limit, rows.terminated)
    assert (np.abs(rows.obs[0][rows.first]) <= 0.05).all()
    assert (rows.reward == 1).all()
    assert len(collector.episodes) == rows.terminated.sum() > 3
    assert all(episode.total_reward == episode.length for episode in collector.episodes)


@pytest.mark.parametrize("task", ["CartPole-v1", "FrozenLake-v1", "CartpoleBalance-v1"])
def test_single_envs_see_what_the_pool_does(task):
    envs = make_envpool_env(task, num_envs=3, seed=5, max_episode_steps=15)
    with collector_of(envs) as pool, collector_of(envs, wrappers="OrderEnforcing") as singles:
        assert pool.source.make_pool
        assert not singles.source.make_pool
        assert_same(run(pool, 50), run(singles, 50))
    assert pool.episodes == singles.episodes


@pytest.mark.parametrize("workers", [(0, 0), (0, 1), (1, 0)])
def test_episodes_resume_exactly(workers):
    assert_resumes(make_envpool_env("Pendulum-v1", num_envs=2, max_episode_steps=15), 40, workers)


def test_episodes_that_a_wrapper_cuts_resume_exactly():
    limit = {"name": "TimeLimit", "max_episode_steps": 5}
    how = {"env": "envpool/CartPole-v1", "wrappers": limit}
    with collector_of(**how) as first, collector_of(**how) as second:
        run(first, 12)
        second.load_state_dict(first.state_dict())
        assert_same(run(first, 12), run(second, 12))


def test_a_run_too_long_to_replay_starts_new_episodes_and_says_so(monkeypatch):
    monkeypatch.setattr(pools, "REPLAY_LIMIT", 5)
    with collector_of("envpool/CartPole-v1") as collector:
        run(collector, 6)
        collector.load_state_dict(collector.state_dict())
        with pytest.warns(RlkitWarning, match="more than 5 steps"):
            assert run(collector, 1).first.all()


def test_a_replay_that_goes_astray_is_noticed():
    with collector_of("envpool/CartPole-v1") as collector:
        run(collector, 5)
        state = collector.state_dict()
        dict(state["envs"][0]["state"]["dict"])["actions"][0] ^= 1
        collector.load_state_dict(state)
        with pytest.warns(RlkitWarning, match="another observation"):
            run(collector, 1)


def test_its_atari_options_for_training_leave_the_scores_alone():
    envs = make_envpool_env("SpaceInvaders-v5", num_envs=1, reward_clip=True, episodic_life=True)
    rows = []
    with collector_of(envs) as collector:
        assert collector.source.frame_stack == 4
        while not collector.episodes:
            rows.append(run(collector, 1))
    assert sum(row.terminated[0] for row in rows) == 3
    assert collector.episodes[0].total_reward >= 5 * sum(row.reward[0] for row in rows) > 0


def first_frames(env, episodes):
    seen = set()

    def act(obs, mask, first):
        seen.update(frame.tobytes() for frame in obs[0][first])
        return [np.full(len(first), STAY)]

    evaluate(act, EnvSource(env), episodes=episodes, seed=0)
    return seen


def test_procgen_keeps_to_its_levels_unless_evaluation_is_on_all():
    def levels(**options):
        return first_frames(make_procgen_env("maze", num_envs=1, **options), 4)

    one, another = levels(num_levels=1), levels(num_levels=1, start_level=1)
    assert len(one) == len(another) == 1
    assert one != another
    assert one != levels(num_levels=1, distribution_mode="hard")
    assert len(levels(num_levels=1, eval_on_all_levels=True)) >= 4
    envs = make_procgen_env("maze", num_envs=4, num_levels=1, eval_on_all_levels=True)
    with collector_of(envs) as training:
        assert {frame.tobytes() for frame in run(training, 1).obs[0]} == one


def test_procgen_ends_on_the_level_that_was_played():
    with collector_of("procgen/maze") as collector:
        stay = lambda *_: ([np.array([STAY])], {})  # noqa: E731
        rows = [collector.collect(stay) for _ in range(501)]
    last, after = rows[-2:]
    assert (last.truncated[0], last.terminated[0], after.first[0]) == (True, False, True)
    np.testing.assert_array_equal(last.next_obs[0], last.obs[0])
    assert (after.obs[0] != last.obs[0]).any()


def test_procgen_resumes_exactly_in_workers(nothing_is_left):
    assert_resumes(make_procgen_env("bigfish", num_envs=2), 150, (0, 1))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (make_envpool_env, {"env_id": "CartPol-v1"}, "CartPole-v1"),
        (make_envpool_env, {"max_episode_step": 3}, "max_episode_steps"),
        (make_envpool_env, {"max_episode_steps": "long"}, "whole number"),
        (make_envpool_env, {"batch_size": 2}, "rlkit sets it"),
        (make_envpool_env, {"base_path": "assets"}, "any file"),
        (make_procgen_env, {"env_id": "bigfsh"}, "bigfish"),
        (make_procgen_env, {"distribution_mode": "memory"}, "easy, hard"),
        (make_procgen_env, {"num_levels": 0, "start_level": 5}, "all levels"),
        (make_procgen_env, {"gamma": 0.99}, "normalize_reward"),
    ],
)
def test_what_cannot_work_is_refused(make, options, message):
    with pytest.raises(ConfigError, match=message):
        make(**options)


ON_POLICY = {"num_steps": 16, "batch_size": 32, "num_epochs": 1, "ent_coef": 0.01}
OFF_POLICY = {"learning_starts": 32, "batch_size": 8, "train_every": 8, "gradient_steps": 1}


@pytest.mark.parametrize(
    ("kind", "env", "options"),
    [
        (DQN, "envpool/CartPole-v1", OFF_POLICY),
        (SAC, "envpool/Hopper-v4", OFF_POLICY),
        (PPO, "procgen/bigfish", ON_POLICY),
    ],
)
def test_agents_train_save_and_evaluate(kind, env, options, tmp_path):
    assert_trains_saves_and_evaluates(kind(env, num_envs=2, **options), 64, tmp_path / "saved")


def test_the_command_line_reaches_envpool(cli):
    assert_command_line_works(cli, "envpool/CartPole-v1")


def test_the_command_line_reaches_procgen_and_evaluates_on_all_levels(cli):
    assert_command_line_works(
        cli, "procgen/bigfish", "num_levels=5", "max_episode_steps=9", export=False
    )
    everywhere = "--env procgen/bigfish --set env_kwargs.num_levels=0"
    assert cli(f"eval run --episodes 1 {everywhere}").status == 0
