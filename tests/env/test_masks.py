"""Envs that give their mask as sb3-contrib expects. `Spaces` fails on a forbidden action."""

from contextlib import closing

import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv
from gymnasium.wrappers import TimeLimit

import rlkit
from rlkit.agent import PPO
from rlkit.common.errors import ConfigError, EnvError, RlkitWarning
from rlkit.env import MaskFromMethod
from tests.agent.helpers import same, small
from tests.envs import Spaces

pytestmark = pytest.mark.filterwarnings("error::rlkit.common.errors.RlkitWarning")


def make():
    class ByMethod(Spaces):
        def observe(self):
            return super().observe()[0], {}

        def action_masks(self):
            assert self.t < self.length, "the episode is over"
            return self.mask.tolist()

    env = ByMethod(action_space=spaces.Discrete(6), masked=True)
    env.metadata = {"replayable": True}
    return TimeLimit(env, 50)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}], ids=["here", "worker"])
def test_the_method_masks_training_evaluation_and_a_resumed_run(tmp_path, options):
    with small(PPO, make, num_envs=2, **options) as agent:
        agent.train(14)
        assert agent.eval(4, deterministic=False).lengths.tolist() == [5] * 4
        with rlkit.load(agent.save(tmp_path / "a"), make) as loaded:
            agent.train(20)
            loaded.train(20)
            assert loaded.actor.masked
            assert same(agent, loaded)


def test_a_mask_in_the_info_comes_before_the_method():
    env = Spaces(masked=True)
    env.action_masks = lambda: ~env.mask
    assert small(PPO, env).train(16)["steps"] == 16


@pytest.mark.filterwarnings("ignore:.*ERROR")
def test_a_vector_env_that_hides_the_method_is_told_of_the_wrapper_that_mends_it():
    with (
        closing(AsyncVectorEnv([make])) as env,
        pytest.warns(RlkitWarning, match="MaskFromMethod"),
        pytest.raises(EnvError),
    ):
        small(PPO, env).train(32)
    with closing(AsyncVectorEnv([lambda: MaskFromMethod(make())])) as env:
        assert small(PPO, env).train(32)["steps"] == 32


def test_the_wrapper_refuses_an_env_without_the_method():
    with pytest.raises(ConfigError, match="no action_masks"):
        MaskFromMethod(Spaces())


def test_actions_that_cannot_be_masked_give_a_warning():
    env = Spaces(action_space=spaces.MultiBinary(2))
    env.action_masks = lambda: [True] * 4
    with pytest.warns(RlkitWarning, match="forbidden actions.*MultiDiscrete"):
        small(PPO, env).train(1)
