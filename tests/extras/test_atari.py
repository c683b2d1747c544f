from contextlib import closing

import ale_py
import gymnasium as gym
import numpy as np
import pytest

from rlkit.agent import DQN, IMPALA, PPO, EchoRL
from rlkit.common.errors import ConfigError
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource, make_atari_env, make_env
from rlkit.env.atari import AtariPool
from rlkit.rollout import AsyncCollector, evaluate
from rlkit.xploit.scheduler import FifoScheduler
from tests.extras.support import (
    assert_command_line_works,
    assert_resumes,
    assert_trains_saves_and_evaluates,
    collector_of,
    replay_bytes,
    strictly,
)
from tests.rollout.support import assert_same, policy, run

FIRE = 1
gym.register_envs(ale_py)


def breakout(**options):
    """A game whose five lives are lost at once takes 124 steps. Others are cut soon after."""
    options = {"max_episode_steps": 140, **options}
    return make_atari_env("BreakoutNoFrameskip-v4", num_envs=2, **options)


def test_the_defaults_are_the_standard_preprocessing_and_the_plain_ids():
    envs = make_atari_env(device="cpu")
    assert (envs.name, envs.num_envs) == ("ALE/Alien-v5", 8)
    assert envs.observation_space == gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    forms = make_atari_env("Pong", num_envs=1), make_env("ALE/Pong-v5"), "ALE/Pong-v5"
    results = []
    for form in forms:
        with collector_of(form) as collector:
            assert collector.source.frame_stack == 4
            assert collector.source.make_pool
            results.append(run(collector, 20))
    assert_same(*results[:2])
    assert_same(*results[1:])


def test_training_sees_clipped_rewards_and_lives_while_episodes_are_whole_games():
    game = {"env_id": "SpaceInvaders-v5", "num_envs": 1}
    with (
        collector_of(make_atari_env(**game)) as shaped,
        collector_of(make_atari_env(**game, clip_reward=False, episodic_life=False)) as plain,
    ):
        batches = []
        while not plain.episodes:
            batches.append(run(plain, 1))
        raw, rows = Transitions.concatenate(batches), run(shaped, len(batches))
    assert raw.reward.max() > 1
    assert shaped.episodes == plain.episodes == [(0, raw.reward.sum(), len(raw), None)]
    np.testing.assert_array_equal(rows.reward, np.sign(raw.reward))
    assert (rows.terminated.sum(), raw.terminated.sum()) == (3, 1)  # the game has three lives
    np.testing.assert_array_equal(rows.first[1:], rows.terminated[:-1])
    np.testing.assert_array_equal(rows.obs[0], raw.obs[0])


def test_evaluation_gives_the_score_of_a_whole_game():
    def scores(**options):
        source = EnvSource("ALE/SpaceInvaders-v5", env_kwargs=options)
        return evaluate(lambda *_: [np.array([FIRE])], source, episodes=1, seed=0)

    shaped, plain = scores(), scores(clip_reward=False, episodic_life=False)
    assert (shaped.returns, shaped.lengths) == (plain.returns, plain.lengths)
    assert shaped.mean_return % 5 == 0 < shaped.mean_return  # as every invader's worth is


def test_a_truncated_episode_ends_on_its_true_last_frames():
    with (
        collector_of(make_atari_env("Pong", num_envs=1, max_episode_steps=30)) as cut,
        collector_of(make_atari_env("Pong", num_envs=1)) as whole,
    ):
        short, long = run(cut, 31), run(whole, 31)
    assert short.truncated.nonzero()[0].tolist() == [29]
    assert not short.terminated.any()
    np.testing.assert_array_equal(short.next_obs[0][29], long.obs[0][30])
    assert not short.obs[0][30, :3].any()  # a new game's stack starts blank


def test_workers_schedulers_and_wrapped_envs_see_what_the_pool_does(nothing_is_left):
    envs, steps = breakout(), 160
    with collector_of(envs) as pool:
        expected = run(pool, steps)
    assert len(pool.episodes) >= 2
    for how in ({"num_workers": 2}, {"wrappers": "RecordEpisodeStatistics"}):
        with collector_of(envs, **how) as other:
            assert_same(run(other, steps), expected)
        assert other.episodes == pool.episodes
    with closing(AsyncCollector(EnvSource(envs), FifoScheduler(), seed=0)) as lanes:
        rows = run(lanes, steps)
        saved = lanes.state_dict()
        with collector_of(envs) as together, strictly():  # the envs are at different steps
            together.load_state_dict(saved)
            rows = Transitions.concatenate([rows, run(together, 20)])
    for env in range(2):
        ours, theirs = rows[rows.env == env][:steps], expected[expected.env == env]
        assert_same(ours, theirs[: len(ours)])


@pytest.mark.parametrize("workers", [(0, 0), (0, 1), (1, 0)])
def test_games_resume_exactly_though_each_was_reseeded_at_its_own_time(workers, monkeypatch):
    if workers == (0, 0):
        monkeypatch.setattr(AtariPool, "reseed_after", 100)
    assert_resumes(breakout(sticky_actions=True), 150, workers)


def test_a_run_saved_as_a_life_begins_remembers_that():
    envs = make_atari_env("BreakoutNoFrameskip-v4", num_envs=1)
    with collector_of(envs) as first:
        while not run(first, 1).terminated[0]:
            pass
        for workers in (0, 1):
            with collector_of(envs, workers) as second:
                second.load_state_dict(first.state_dict())
                assert run(second, 1).first[0]


def test_both_seeds_and_sticky_actions_change_the_games():
    def frames(seed=0, **options):
        envs = make_atari_env("MsPacmanNoFrameskip-v4", num_envs=1, **options.pop("maker", {}))
        with collector_of(envs, seed=seed) as collector:
            return run(collector, 120).obs[0].tobytes()

    variants = frames(), frames(1), frames(maker={"seed": 1}), frames(maker={"sticky_actions": 0.5})
    assert len(set(variants)) == 4
    assert frames() == variants[0]


def test_the_video_shows_the_game_that_is_played():
    env = make_atari_env("Breakout-v5", grayscale=False, screen_size=160)(render_mode="rgb_array")
    obs, explore = env.reset(seed=3)[0], policy(env.action_space)
    for _ in range(60):
        obs = env.step(explore([obs[None]], None, [True])[0][0][0])[0]
        # Only the heights differ, so each column has the same mean.
        np.testing.assert_allclose(env.render().mean(0), obs[-1].mean(0), atol=0.5)


def test_an_unprocessed_game_is_described_as_such():
    source = EnvSource(gym.make("ALE/Pong-v5", obs_type="ram"))
    assert EnvSource.from_json(source.to_json(), num_envs=1).observation_space.shape == (128,)
    assert make_atari_env("Pong", preprocess=False).observation_space.shape == (210, 160, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env_id": "Pnog-v5"}, "ALE/Pong-v5"),
        ({"env_id": "CartPole-v1"}, "not an Atari game"),
        ({"env_id": "Pong-v4"}, "random number of frames"),
        ({"sticky": True}, "sticky_actions"),
        ({"sticky_actions": 2}, "at most 1"),
        ({"render_mode": "human"}, "rgb_array"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        make_atari_env(**options)


def test_ppo_trains_saves_and_evaluates(tmp_path):
    options = {"num_steps": 16, "batch_size": 32, "num_epochs": 1, "ent_coef": 0.01}
    agent = PPO(breakout(max_episode_steps=40), **options)
    assert_trains_saves_and_evaluates(agent, 96, tmp_path / "saved")


def test_dqn_trains_saves_and_evaluates(tmp_path):
    options = {"learning_starts": 64, "batch_size": 8, "train_every": 16, "gradient_steps": 1}
    agent = DQN(breakout(max_episode_steps=40), **options)
    assert_trains_saves_and_evaluates(agent, 96, tmp_path / "saved")


def test_the_replay_keeps_each_frame_once(tmp_path):
    agent = DQN(breakout(), learning_starts=1000)
    assert replay_bytes(agent, 600, tmp_path) < 1.5 * 600 * 84 * 84


@pytest.mark.parametrize("kind", [IMPALA, EchoRL])
def test_agents_with_a_scheduler_train_in_workers(kind, nothing_is_left):
    with kind("ALE/Pong-v5", num_envs=2, num_steps=8, batch_size=16, num_epochs=2) as agent:
        agent.train(48)
        assert agent.updates


def test_the_command_line_reaches_it(cli):
    _, frames = assert_command_line_works(cli, "ALE/Pong-v5", "max_episode_steps=20")
    assert frames[0].shape == (210, 160, 3)
