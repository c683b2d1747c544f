"""Gymnasium's normalisers around an agent's envs."""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import RlkitWarning
from tests.agent.helpers import small

pytestmark = pytest.mark.filterwarnings("ignore:.*is wrapped in Normalize[A-Za-z]*\\. ")
cartpole = partial(gym.make, "CartPole-v1")


def normalized():
    return wrappers.NormalizeObservation(cartpole())


@pytest.mark.parametrize(
    ("kind", "option"),
    [("NormalizeObservation", "normalize_obs=True"), ("NormalizeReward", "normalize_reward=True")],
)
@pytest.mark.parametrize("form", ["function", "object", "vector", "inside"])
def test_a_normaliser_gives_one_warning_that_names_the_agents_option(kind, option, form):
    def make():
        return getattr(wrappers, kind)(cartpole())

    env = {
        "function": lambda: make,
        "object": make,
        "vector": lambda: getattr(wrappers.vector, kind)(gym.make_vec("CartPole-v1", 2)),
        "inside": lambda: AsyncVectorEnv([make]),
    }[form]()
    with pytest.warns(RlkitWarning, match=option) as caught:
        PPO(env, eval_env=make).train(1)
    assert [w.filename for w in caught if w.category is RlkitWarning] == [__file__]
    getattr(env, "close", list)()


def test_export_warns_of_the_missing_statistics_even_after_a_load_without_the_env(tmp_path):
    small(PPO, normalized).save(tmp_path / "a")
    with pytest.warns(RlkitWarning, match="exported file lacks.*normalize_obs=True"):
        rlkit.load(tmp_path / "a").export(tmp_path / "a.onnx")


@pytest.mark.parametrize("eval_env", [normalized, "CartPole-v1"])
@pytest.mark.parametrize("vector", [False, True])
def test_an_eval_env_gets_the_statistics_of_training_frozen(eval_env, vector):
    env = (
        wrappers.vector.NormalizeObservation(SyncVectorEnv([cartpole])) if vector else normalized()
    )
    agent = small(PPO, env, eval_env=eval_env)
    for _ in range(2):
        agent.train(16)
        agent.eval(2)
        (played,) = agent._envs._test.source.borrow()
        np.testing.assert_equal(vars(played.obs_rms), vars(env.obs_rms))


def test_evaluations_repeat_when_the_statistics_are_not_at_hand():
    agent = small(PPO, eval_env="CartPole-v1", wrappers="NormalizeReward")
    with pytest.warns(RlkitWarning, match="not at hand"):
        first, second = agent.eval(2), agent.eval(2)
    assert first.returns.tolist() == second.returns.tolist()


def test_returns_are_those_of_the_outermost_wrapper():
    clip = {"name": "ClipReward", "min_reward": 0, "max_reward": 0.5}
    with warnings.catch_warnings(action="error", category=RlkitWarning):
        result = small(PPO, wrappers=["RecordEpisodeStatistics", clip]).eval(2)
    assert result.returns.tolist() == (0.5 * result.lengths).tolist()
