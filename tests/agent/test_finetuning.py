"""A new agent from a trained one."""

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

import rlkit
from rlkit.agent import DAAC, DQN, PPO, SAC, PPOOptions, Target
from rlkit.common.errors import ConfigError
from rlkit.env import make_env
from tests.agent.helpers import AGENTS, ENV, same, small
from tests.envs import Spaces

RICH = {"encoder": "mlp", "planner": "recurrent", "normalize_obs": True, "normalize_reward": True}


def trained(cls, **options):
    agent = DAAC(ENV[PPO], num_steps=4, **options) if cls is DAAC else small(cls, **options)
    agent.train(64 if cls in (PPO, DAAC) else 24)
    return agent


@pytest.mark.parametrize("cls", [*AGENTS, DAAC])
def test_after_pretraining_it_has_the_actor_but_a_new_critic_and_no_bonus(cls, tmp_path):
    source = trained(cls, pretraining=True, reward="re3", **RICH)
    kept, agent = source.state_dict(), rlkit.load(source.save(tmp_path / "pre")).finetune(lr=0.01)
    assert (agent.steps, agent.pretraining, agent.reward) == (0, False, None)
    start = agent.state_dict()
    for name in agent.actor.state_dict():
        assert start[name].equal(kept[name]) != name.startswith("policy.critic."), name
    agent.train(64)
    assert not same(agent, start)
    assert same(agent.reset(), start)
    assert same(source.finetune(lr=0.01), start)


@pytest.mark.parametrize("cls", AGENTS)
def test_for_the_same_reward_it_values_states_as_the_source_does(cls):
    source = trained(cls, **RICH)
    agent, obs = source.finetune(), np.ones(source.observation_space.shape)
    assert agent.value(obs) == source.value(obs) != 0
    assert cls is not SAC or agent.log_alpha == source.log_alpha != 0


def test_daacs_advantage_head_is_inherited_with_the_critics():
    def head(agent):
        return agent.advantage_head.state_dict()

    source = trained(DAAC)
    assert same(head(source.finetune().reset()), head(source))
    assert not same(head(source.finetune(normalize_reward=True)), head(source))


def test_an_algorithms_own_network_is_inherited_by_its_target_too_and_keeps_its_size():
    class Extended(PPO):
        class Options(PPOOptions):
            width: int = 2

        def setup(self):
            super().setup()
            self.extra = nn.Linear(1, self.options.width, bias=False)
            self.target = Target(extra=self.extra)

    source = Extended(ENV[PPO])
    source.extra.weight.data.fill_(3)
    agent = source.finetune()
    assert agent.extra.weight.tolist() == agent.target.extra.weight.tolist() == [[3], [3]]
    with pytest.raises(ConfigError, match=r"extra.weight was trained with shape \(2, 1\)"):
        source.finetune(width=3)


def test_it_can_do_without_the_sources_periodic_evaluation():
    source = small(PPO, eval_every=64, num_eval_episodes=2)
    assert source.finetune().options.num_eval_episodes == 2
    assert source.finetune(eval_every=None).options.eval_every is None


def test_an_off_policy_agent_warms_up_with_the_inherited_policy_also_after_loading(tmp_path):
    env, source = Spaces(), DQN(Spaces(), epsilon=0.0, hidden=())
    source.policy.q.layers[0].bias.data[2] = 100
    rlkit.load(source.finetune().save(tmp_path / "saved"), env).train(20)
    assert set(map(int, env.actions)) == {2}


def test_a_loaded_one_refuses_a_reset_that_would_lose_the_inherited_weights(tmp_path):
    with pytest.raises(ConfigError, match="cannot go back"):
        rlkit.load(small(PPO).finetune().save(tmp_path / "saved")).reset()


def test_a_distributions_options_start_its_noise_anew():
    source = small(PPO, "Pendulum-v1")
    source.distribution.log_std.data.fill_(-3)
    assert source.finetune().distribution.log_std == -3
    assert source.finetune(distribution={"initial_log_std": -1}).distribution.log_std == -1


def test_it_leaves_the_source_alone_and_takes_an_env_made_by_code():
    source, twin = (small(SAC, lambda: gym.make(ENV[SAC]), encoder="mlp") for _ in range(2))
    source.train(24)
    source.finetune(num_envs=2).train(24)
    source.train(24)
    twin.train(48)
    assert same(source, twin)


@pytest.mark.parametrize("named", [None, "CartPole-v1"])
@pytest.mark.parametrize(
    "changes", [{}, {"num_envs": 3}, {"env_kwargs": {"sutton_barto_reward": True}}]
)
def test_the_env_keeps_the_options_that_are_not_changed(named, changes, tmp_path):
    source = small(PPO, make_env("CartPole-v1", num_envs=2, max_episode_steps=4))
    agent = rlkit.load(source.finetune(named, **changes).save(tmp_path / "saved"))
    assert agent.num_envs == changes.get("num_envs", 2)
    result = agent.eval(1)
    assert (result.lengths[0], result.returns[0]) == (4, 0 if "env_kwargs" in changes else 4)


def test_it_keeps_the_evaluation_env():
    source = small(PPO, eval_env=make_env("CartPole-v1", max_episode_steps=2))
    assert source.finetune("CartPole-v1", num_envs=3).eval(1).lengths[0] == 2


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"hidden": (3,)}, "hidden cannot change"),
        ({"activation": "relu"}, "activation cannot change"),
        ({"encoder": "mlp"}, "encoder cannot change"),
        ({"normalize_obs": True}, "normalize_obs cannot change"),
        ({"distribution": "state_dependent"}, "Keep the distribution"),
        ({"env": "Acrobot-v1"}, "with the same spaces"),
        ({"save_every": 5}, "somewhere to save"),
    ],
)
def test_what_the_weights_do_not_fit_is_refused(changes, reason):
    with pytest.raises(ConfigError, match=reason):
        small(PPO, "Pendulum-v1").finetune(**changes)
