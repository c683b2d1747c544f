"""Each loss against its paper's formula, on networks that are set by hand."""

import math

import numpy as np
import pytest
import torch
from offline_support import Anything
from rlkit_offline import BC, IQL, TD3BC

from rlkit.common.batch import Batch

ACTION, REWARD = np.array([0.5, -0.25, 1.0]), np.array([1.0, -2.0, 0.5])
DISCOUNT, WEIGHT = np.array([0.9, 0.0, 0.81]), np.array([1.0, 0.5, 0.25])
X, NEXT_X = np.array([1.0, -1.0, 0.0]), np.array([0.5, 2.0, -1.0])  # the first of two features


def batch():
    def floats(array):
        return torch.tensor(array, dtype=torch.float32)

    obs, next_obs = (floats(np.stack([x, np.zeros(3)], 1)) for x in (X, NEXT_X))
    rest = floats(DISCOUNT), floats(WEIGHT), torch.arange(3)
    return Batch(obs, floats(ACTION[:, None]), floats(REWARD), next_obs, *rest)


def linear(cls, **options):
    """With lr=0, each loss of an update is of the same weights."""
    return cls(Anything, dataset="unread-v0", hidden=(), lr=0, **options)


@torch.no_grad()
def make(head, weights, bias):
    weight, offset = head.parameters()
    weight.copy_(torch.tensor(weights).reshape(weight.shape))
    offset.fill_(bias)


def update(agent):
    figures = {}
    agent.record = figures.update
    return agent.update(batch()).numpy(), figures


def surprise(mean):
    """−log N(ACTION; mean, 1)."""
    return (ACTION - mean) ** 2 / 2 + math.log(2 * math.pi) / 2


def test_bc_minimises_the_weighted_negative_log_likelihood():
    agent = linear(BC)
    make(agent.policy.actor, [0.3, 0], 0.1)
    error, figures = update(agent)
    assert figures["policy_loss"] == pytest.approx(np.mean(WEIGHT * surprise(0.3 * X + 0.1)))
    assert error == pytest.approx((ACTION - 0.3 * X - 0.1) ** 2 / 2, abs=1e-6)


def test_iql_has_the_expectile_td_and_advantage_weighted_losses():
    agent = linear(IQL, expectile=0.8, beta=2, max_weight=10)
    critic = agent.policy.critic
    make(agent.policy.actor, [0.3, 0], 0.1)
    make(critic.v, [0.5, 0], 0.2)
    make(critic.q.heads[0], [1.0, 0, 0], 0)
    make(critic.q.heads[1], [0.0, 0, 1], 0)
    make(agent.target.q.heads[0], [2.0, 0, 1], 0)
    make(agent.target.q.heads[1], [0.0, 0, -2], 3)
    error, figures = update(agent)

    advantage = np.minimum(2 * X + ACTION, 3 - 2 * ACTION) - (0.5 * X + 0.2)
    assert advantage.min() < 0 < advantage[2] < math.log(10) / 2 < advantage.max()
    misses = np.array([X, ACTION]) - (REWARD + DISCOUNT * (0.5 * NEXT_X + 0.2))
    pull = np.minimum(np.exp(2 * advantage), 10)
    expected = {
        "value_loss": np.mean(WEIGHT * abs(0.8 - (advantage < 0)) * advantage**2 / 2),
        "q_loss": np.mean(WEIGHT * (misses**2 / 2).sum(0)),
        "policy_loss": np.mean(WEIGHT * pull * surprise(0.3 * X + 0.1)),
    }
    assert figures == pytest.approx(expected, rel=1e-5)
    assert error == pytest.approx(abs(misses).mean(0), rel=1e-5)


def test_td3_bc_scales_q_by_a_constant_and_adds_the_distance_from_the_data():
    agent = linear(TD3BC, alpha=2, policy_every=1)
    make(agent.policy.actor, [0.3, 0], 0.1)
    make(agent.policy.critic.heads[0], [1.0, 0, 3], -0.5)
    agent.actor_optimizer.minimize = lambda loss: loss.backward()  # which leaves the gradient
    _, figures = update(agent)

    action = np.tanh(0.3 * X + 0.1)
    q = X + 3 * action - 0.5
    scale = 2 / abs(q).mean()
    loss = np.mean(WEIGHT * ((action - ACTION) ** 2 - scale * q))
    slope = np.mean(WEIGHT * (2 * (action - ACTION) - scale * 3) * (1 - action**2))
    assert figures["policy_loss"] == pytest.approx(loss, rel=1e-5)
    assert [*agent.policy.actor.parameters()][1].grad.item() == pytest.approx(slope, rel=1e-5)


def test_td3_bc_leaves_the_actor_out_of_every_other_update():
    assert "policy_loss" not in update(linear(TD3BC))[1]
