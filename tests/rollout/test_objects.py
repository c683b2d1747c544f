"""Envs that the user has made, and may go on using."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, vector

import rlkit
from rlkit.agent import PPO, EchoRL
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.env import make_minigrid_env
from tests.agent.helpers import same, small
from tests.envs import Counter

pytestmark = pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")
cartpole = partial(gym.make, "CartPole-v1")
OBJECTS = {
    "single": cartpole,
    "minigrid": partial(gym.make, "minigrid:MiniGrid-Empty-5x5-v0"),
    "sync": lambda: SyncVectorEnv([cartpole] * 2),
    "wrapped": lambda: vector.ClipReward(SyncVectorEnv([cartpole]), 0, 1),
    "async": lambda: AsyncVectorEnv([cartpole]),
    "numpy": partial(gym.make_vec, "CartPole-v1", 2),
}


def stored(agent, steps):
    """Trains, and returns the batches that were stored."""
    batches, store = [], agent.storage.store
    agent.storage.store = lambda rows: (batches.append(rows), store(rows))
    agent.train(steps)
    del agent.storage.store
    return batches


@pytest.mark.parametrize("kind", OBJECTS)
@pytest.mark.parametrize("play", ["reset", "step"])
def test_playing_between_train_calls_starts_new_episodes(kind, play):
    with closing(OBJECTS[kind]()) as env:
        agent = small(PPO, env)
        agent.train(2)
        agent.eval(1)
        assert not stored(agent, 1)[0].first.any()
        env.reset() if play == "reset" else env.step(env.action_space.sample() * 0)
        with pytest.warns(RlkitWarning, match="outside training"):
            assert stored(agent, 1)[0].first.all()
        assert not stored(agent, 1)[0].first.any()


def test_changing_a_setting_between_train_calls_is_not_play():
    env = cartpole()
    agent = small(PPO, env)
    agent.train(2)
    env.unwrapped.gravity = 5.0
    assert not stored(agent, 1)[0].first.any()


def test_a_save_after_play_still_resumes_a_replayed_env_exactly(tmp_path):
    env = cartpole()
    played, untouched = small(PPO, env), small(PPO, cartpole())
    played.train(5)
    env.reset()
    loaded = rlkit.load(played.save(tmp_path / "a"))
    loaded.train(11)
    untouched.train(16)
    assert same(loaded, untouched)


def test_a_save_after_play_does_not_keep_the_played_state(tmp_path):
    env = gym.make_vec("CartPole-v1", 2)
    agent = small(PPO, env)
    agent.train(4)
    env.reset()
    with pytest.warns(RlkitWarning, match="outside training"):
        agent.save(tmp_path / "a")
    assert stored(rlkit.load(tmp_path / "a", env), 1)[0].first.all()


def test_echorl_runs_copies_of_a_made_env_with_its_options():
    env = cartpole(max_episode_steps=3)
    with small(EchoRL, env) as agent, pytest.warns(RlkitWarning, match="new copies"):
        batches = stored(agent, 6)
    assert [rows.truncated[0] for rows in batches] == [False, False, True] * 2
    assert env.unwrapped.state is None


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_each_copy_of_a_vector_envs_sub_envs_comes_from_its_own_function(kind):
    with closing(kind([lambda n=n: TimeLimit(Counter(9), n) for n in (2, 3)])) as env:
        agent = small(PPO, env, num_workers=2)
        with agent, pytest.warns(RlkitWarning, match="new copies"):
            ends = [rows.truncated.tolist() for rows in stored(agent, 6)]
        assert small(EchoRL, env).scheduler is not None
    assert ends == [[False, False], [True, False], [False, True]]


def test_an_env_that_cannot_be_made_again_is_refused_with_both_ways_out():
    heavy = cartpole()
    heavy.unwrapped.gravity = 20.0
    for env in heavy, Counter(), OBJECTS["wrapped"](), OBJECTS["numpy"]():
        with pytest.raises(ConfigError, match=r"already made.*a function.*scheduler=None"):
            EchoRL(env)


@pytest.mark.parametrize("kind", ["maker", "objects"])
def test_an_eval_env_is_loaded_with_as_many_envs_as_it_had(tmp_path, kind):
    env, eval_env = "CartPole-v1", [cartpole() for _ in range(3)]
    if kind == "maker":
        env = eval_env = make_minigrid_env("MiniGrid-LavaGapS5-v0", num_envs=3)
    agent = small(PPO, env, eval_env=eval_env)
    loaded = rlkit.load(rlkit.load(agent.save(tmp_path / "a")).save(tmp_path / "b"))
    ours, theirs = (each.eval(3, deterministic=False) for each in (agent, loaded))
    assert ours.lengths.tolist() == theirs.lengths.tolist()
