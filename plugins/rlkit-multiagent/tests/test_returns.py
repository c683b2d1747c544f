"""Each agent's targets, losses and statistics, against values worked out by hand."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from games import Game, Masked, Mixed, Shifts, learner, same, small, vector
from rlkit_multiagent import IPPO, MAPPO

from rlkit.common.errors import ConfigError

GAMMA = 0.5
EXACT = {"num_envs": 1, "gamma": GAMMA, "gae_lambda": 1.0, "normalize_reward": False}


def watched(cls, change=lambda targets, present: targets):
    class Watched(cls):
        def estimate_targets(self, rows, successor):
            self.rows, self.found = rows, super().estimate_targets(rows, successor)
            return change(self.found, self.actor.obs_codec.unflatten(rows.obs)["present"] > 0)

    return Watched


@torch.no_grad()
def with_random_critics(agent):
    generator = torch.Generator().manual_seed(0)
    for weight in agent.policy.critic.parameters():
        weight.copy_(0.2 * torch.randn(weight.shape, generator=generator))
    return agent


def discounted(wage, steps, then=0.0):
    """The return from each step of a shift, if `then` is the value of what follows."""
    return [wage * (1 - GAMMA**n) / (1 - GAMMA) + GAMMA**n * then for n in range(steps, 0, -1)]


@pytest.mark.parametrize("cls", [IPPO, MAPPO])
@pytest.mark.parametrize("truncates", [True, False])
def test_only_a_truncated_agent_is_bootstrapped_and_as_if_it_had_stayed(cls, truncates):
    agent = small(watched(cls), partial(Shifts, truncates), num_steps=5, batch_size=5, **EXACT)
    final = with_random_critics(agent).value({"cut": vector(13), "late": vector(13)})["cut"]
    agent.train(5)
    returns = agent.found.returns
    assert abs(final) > 0.05
    assert returns[:2, 0] == pytest.approx(discounted(1, 2), abs=1e-5)
    assert returns[:3, 1] == pytest.approx(discounted(2, 3, final * truncates), abs=1e-5)
    assert returns[1:, 2] == pytest.approx(discounted(-3, 4), abs=1e-5)


@pytest.mark.parametrize("limit", [(), {"name": "TimeLimit", "max_episode_steps": 3}])
def test_where_a_rollout_or_a_time_limit_ends_those_who_stay_are_bootstrapped(limit):
    agent = small(watched(MAPPO), Shifts, num_steps=3, batch_size=3, wrappers=limit, **EXACT)
    late = with_random_critics(agent).value({"late": vector(13)})["late"]
    agent.train(3)
    assert agent.found.returns[1:, 2] == pytest.approx(discounted(-3, 2, late), abs=1e-5)


@pytest.mark.parametrize(("truncates", "endless"), [(True, True), (False, False)])
def test_an_agent_that_cannot_see_its_time_limit_learns_the_endless_value(truncates, endless):
    env = partial(Shifts, truncates, clock=False)
    agent = learner(IPPO, env, gamma=GAMMA, normalize_obs=True, lr="Linear(0.03, 0, steps=1920)")
    agent.train(1920)
    value = agent.value({"dies": vector(10), "cut": vector(10)})
    assert value["dies"] == pytest.approx(1 + GAMMA, abs=0.1)
    assert (abs(value["cut"] - 2 / (1 - GAMMA)) < 0.2) == endless


def test_the_cells_of_absent_agents_carry_no_loss():
    def poisoned(targets, present):
        return type(targets)(*(np.where(present, x, np.nan) for x in targets[:3]), None)

    agents = [small(cls, Shifts, policies="shared") for cls in (MAPPO, watched(MAPPO, poisoned))]
    for agent in agents:
        agent.train(32)
    assert same(*agents)
    assert not same(agents[0], small(MAPPO, Shifts, policies="shared"))


def test_the_networks_of_an_agent_that_never_comes_do_not_move():
    agent = small(MAPPO, Shifts)
    before = agent.state_dict()
    agent.train(32)
    moved = {name for name, x in agent.state_dict().items() if not torch.equal(x, before[name])}
    assert {name.split(".")[2] for name in moved} == {"0", "1", "2"}


def test_the_normalisers_count_only_present_agents():
    how = {"num_envs": 1, "num_steps": 10, "gamma": GAMMA, "policies": "shared"}
    agent = small(IPPO, Shifts, normalize_obs=True, **how)
    agent.train(10)
    shifts = {name: range(*Shifts.SHIFTS[name]) for name in Shifts.WAGES}
    seen = [10 + time for times in shifts.values() for time in times]
    moments = agent.actor.inputs.moments["obs.agents.ghost"]
    assert moments.count == 2 * len(seen)
    assert (*moments.mean, *moments.var) == pytest.approx((np.mean(seen), np.var(seen)))
    sums = [x for name, t in shifts.items() for x in discounted(Shifts.WAGES[name], len(t))]
    assert agent.reward_spread == pytest.approx(np.std(sums))


@pytest.mark.parametrize("env", [Mixed, Masked])
def test_the_agents_log_probabilities_are_those_that_they_acted_with(env):
    agent = small(watched(IPPO), env, normalize_obs=True, lr=0.05)
    agent.train(48)
    both = agent.actor.obs_codec.unflatten(agent.rows.obs)["present"].all(1)
    joint = agent.rows.extras["log_prob"]
    assert agent.found.log_prob.sum(1)[both] == pytest.approx(joint[both], abs=1e-5)


def test_one_agents_ratio_does_not_clip_the_others():
    def shifted(targets, present):
        return targets._replace(log_prob=targets.log_prob + vector(1, 0))

    agent = small(watched(IPPO, shifted), Game, num_epochs=1, batch_size=None)
    assert agent.train(16)["clip_fraction"] == 0.5


def test_a_wrapper_that_changes_only_the_teams_reward_is_refused():
    agent = small(IPPO, Shifts, wrappers=partial(gym.wrappers.TransformReward, func=abs))
    with pytest.raises(ConfigError, match="Wrap the parallel env"):
        agent.train(16)
