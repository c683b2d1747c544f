"""Intrinsic rewards within agents, and pre-training."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_equal

from rlkit import Linear
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError
from rlkit.xploit.storage import PrioritizedReplay, UniformReplay
from rlkit.xplore.reward import RND, IntrinsicReward
from tests.agent.helpers import AGENTS, ENV, same, small
from tests.agent.test_known_answers import one_state_value
from tests.envs import Counter
from tests.xploit.storage.bit_flipping import BitFlipping


class Arrival(IntrinsicReward):
    """Pays the observation that a step led to. Half is known only as the step is collected."""

    note_width = 1

    def record(self, rows):
        notes = rows.next_obs[0] / 2
        return self.measure(rows, notes), notes

    def measure(self, rows, notes):
        return (notes + rows.next_obs[0] / 2)[:, 0]


def arrival(weight=1.0):
    return Arrival(weight=weight, normalize="none")


class Watched(DQN):
    def update(self, batch):
        obs = getattr(batch.obs, "obs", batch.obs)
        self._seen = dict(zip(obs[:, 0].tolist(), batch.reward.tolist(), strict=False))
        return super().update(batch)


def watched(**options):
    options = {"n_step": 1, "gamma": 0.5, "batch_size": 256, "reward": arrival(), **options}
    return small(Watched, Counter(3), **options)


@pytest.mark.parametrize("cls", AGENTS)
@pytest.mark.parametrize("more", [{}, {"planner": "latent", "storage": "prioritized"}])
def test_at_weight_0_the_policy_is_a_plain_runs_and_at_1_it_is_not(cls, more):
    def trained(reward):
        agent = small(cls, reward=reward, normalize_reward=True, **more)
        agent.train(128 if cls is PPO else 32)
        return agent.actor.state_dict()

    plain = trained(None)
    assert same(trained({"name": "ride", "weight": 0}), plain)
    assert not same(trained({"name": "ride", "weight": 1}), plain)


@pytest.mark.parametrize("cls", AGENTS)
def test_the_bonus_enters_the_critics_target(cls):
    value = one_state_value(cls, "truncated", reward=arrival(2.0), normalize_reward=True)
    assert value == pytest.approx((1 + 2) / (1 - 0.9), rel=0.05)


@pytest.mark.parametrize(("pretraining", "paid"), [(False, 1), (True, 0)])
def test_an_n_step_reward_has_each_steps_bonus_up_to_the_episodes_end(pretraining, paid):
    agent = watched(n_step=2, pretraining=pretraining)
    agent.train(21)
    expected = [(paid + 101) + 0.5 * (paid + 102), (paid + 102) + 0.5 * (paid + 103), paid + 103]
    assert [agent._seen[obs] for obs in (100, 101, 102)] == expected


def test_old_rows_get_todays_weight_and_lose_the_bonus_with_the_module():
    agent = watched(reward=arrival(Linear(1, 0, steps=40)))
    agent.train(30)
    assert agent._seen[1] == 1 + 0.25 * 2
    agent.set(reward=None).train(1)
    assert set(agent._seen.values()) == {1}


@pytest.mark.parametrize(("before", "after"), [(7, 100), (100, 7), (7, 5)])
def test_notes_follow_their_rows_into_another_storage(before, after):
    agent = watched(storage=UniformReplay(before))
    agent.train(40)
    agent.set(storage=PrioritizedReplay(after, alpha=0)).train(2)
    assert len(agent._seen) >= min(before, after)
    assert all(reward == 1 + obs + 1 for obs, reward in agent._seen.items())


def test_rows_from_before_the_module_have_no_notes():
    agent = watched(reward=None)
    agent.train(15)
    agent.set(reward=arrival()).train(6)
    assert (agent._seen[1], agent._seen[501]) == (1 + 2 / 2, 1 + 502)


def test_rows_that_ppo_replays_have_their_bonus():
    class Learned(PPO):
        def update(self, batch):
            seen.append((batch.obs[:, 0], batch.returns))

    seen, options = [], {"gamma": 0.0, "num_rounds": 1, "storage": "uniform"}
    small(Learned, Counter(3), reward=arrival(), **options).train(40)
    obs, returns = map(torch.cat, zip(*seen, strict=True))
    assert len(obs) > 2 * 40  # two epochs, and so the rest were replayed
    torch.testing.assert_close(returns, 1 + obs + 1)


@pytest.mark.parametrize("cls", AGENTS)
@pytest.mark.parametrize("planner", [None, "latent"])
def test_pretraining_never_sees_the_envs_reward(cls, planner):
    def trained(scale):
        def env():
            return gym.wrappers.TransformReward(gym.make(ENV[cls]), lambda r: scale * r)

        agent = small(cls, env, pretraining=True, reward="rnd", planner=planner)
        agent.train(128 if cls is PPO else 32)
        return agent

    assert same(trained(1), trained(-7))


def test_pretraining_needs_a_reward_module():
    with pytest.raises(ConfigError, match="none is set"):
        small(PPO, pretraining=True).train(8)


def test_a_trained_reward_module_keeps_its_weights_in_another_agent_and_through_reset():
    first = small(DQN, reward=RND())
    first.train(24)
    weights = {k: v.clone() for k, v in first.reward.networks.state_dict().items()}
    second = small(DQN, reward=first.reward, seed=2)
    assert_equal(second.reward.observations.state_dict(), first.reward.observations.state_dict())
    second.train(24)
    assert same(first.reward.networks.state_dict(), weights)
    assert not same(second.reward.networks.state_dict(), weights)
    assert same(second.reset().reward.networks.state_dict(), weights)


def test_a_bonus_stops_where_hindsight_ends_a_transition():
    class Constant(IntrinsicReward):
        def measure(self, rows, notes):
            return np.full(len(rows), 10.0)

    class Ends(DQN):
        def update(self, batch):
            seen.extend(batch.reward[batch.discount == 0].tolist())
            return super().update(batch)

    seen, reward = [], Constant(weight=1, normalize="none")
    small(Ends, BitFlipping(), storage="hindsight", reward=reward, gamma=1.0, n_step=3).train(60)
    assert set(seen) == {10 * steps - (steps - 1) for steps in (1, 2, 3)}
