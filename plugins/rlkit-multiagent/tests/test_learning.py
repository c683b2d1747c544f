from functools import partial

import pytest
from games import Masked, Mixed, Opposites, Secret, StateSecret, learner, vector
from rlkit_multiagent import IPPO, MAPPO


@pytest.mark.parametrize(("policies", "paid"), [("separate", 2), ("shared", 1)])
def test_only_separate_policies_act_differently_on_the_same_observation(policies, paid):
    agent = learner(IPPO, Opposites, policies=policies)
    agent.train(320)
    assert agent.eval(2).mean_return == paid


@pytest.mark.parametrize("env", [Secret, StateSecret])
def test_a_central_critic_explains_what_a_local_one_cannot(env):
    central, local = (learner(cls, env, log_every=64).train(960) for cls in (MAPPO, IPPO))
    assert central["explained_variance"] > 0.9
    assert local["explained_variance"] < 0.1


def test_a_central_critic_values_the_state_that_it_is_given_in_reward_units():
    agent = learner(MAPPO, StateSecret)
    agent.train(960)
    obs = dict.fromkeys(StateSecret.possible_agents, vector(1))
    for coin in (0, 1):
        assert agent.value(obs, state=vector(coin))["agent_1"] == pytest.approx(coin, abs=0.1)


def test_discrete_and_continuous_agents_learn_side_by_side():
    agent = learner(MAPPO, Mixed, normalize_obs=True, lr="Linear(0.02, 0, steps=1600)")
    agent.train(1600)
    returns = agent.eval(8).agent_returns
    assert (returns["speaker"] == 1).all()
    assert returns["driver"].min() > -0.4  # without its cue, one of the two is -1 or worse


@pytest.mark.parametrize("where", ["obs", "info"])
def test_each_agent_takes_the_best_move_that_its_mask_allows(where):
    agent = learner(IPPO, partial(Masked, where))
    agent.train(640)  # the env refuses a forbidden move
    env = Masked(where)
    for seed in range(4):
        obs, infos = env.reset(seed)
        masks = {a: info["action_mask"] for a, info in infos.items()} if where == "info" else None
        assert agent.act(obs, mask=masks) == {a: 2 - env.cues[a] for a in env.agents}
