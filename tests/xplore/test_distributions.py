"""Each distribution is held to torch.distributions, which rlkit does not use."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.stats import chisquare
from torch import distributions as td

from rlkit.common.actions import ActionCodec
from rlkit.common.errors import SpaceError
from rlkit.xplore.distribution import (
    Categorical,
    EpsilonGreedy,
    SquashedNormal,
    default_distribution,
)

OBS, BOX = spaces.Box(0, 1, (1,)), spaces.Box(-2, 2, (2,))


def softmaxes(params):
    return td.Independent(td.Categorical(logits=params.reshape(len(params), -1, 3)), 1)


def draw(distribution, rows=6):
    params = torch.randn(rows, distribution.head_dim, generator=torch.Generator().manual_seed(0))
    params /= 2  # keeps tanh away from ±1, where the peer cannot invert it
    noise = torch.from_numpy(distribution.noise(np.random.default_rng(0), rows))
    return params, *distribution(params, noise)


@pytest.mark.parametrize(
    ("space", "peer"),
    [
        (spaces.Discrete(3), softmaxes),
        (spaces.MultiDiscrete([[3], [3]]), softmaxes),
        (spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([3, 3])]), softmaxes),
        (spaces.MultiBinary([2, 2]), lambda p: td.Independent(td.Bernoulli(logits=p), 1)),
        (BOX, lambda p: td.Independent(td.Normal(p, 1.0), 1)),
    ],
)
def test_log_probability_and_entropy_match_torch(backend, space, peer):
    distribution = default_distribution(ActionCodec(space)).build(OBS, space)
    params, action, log_prob = draw(distribution)
    scored, entropy = distribution.score(params, action.detach())
    torch.testing.assert_close(log_prob, peer(params).log_prob(action))
    torch.testing.assert_close(scored, log_prob)
    torch.testing.assert_close(entropy, peer(params).entropy())
    torch.testing.assert_close(distribution(params)[0], peer(params).mode.float())


def test_the_squashed_density_matches_a_tanh_transform(backend):
    params, action, log_prob = draw(SquashedNormal().build(OBS, BOX))
    normal = td.Normal(params[:, :2].double(), params[:, 2:].double().exp())
    peer = td.TransformedDistribution(normal, td.TanhTransform()).log_prob(action.double()).sum(1)
    torch.testing.assert_close(log_prob.double(), peer, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [(Categorical(), [1 / 8, 0, 3 / 8, 4 / 8]), (EpsilonGreedy(0.3), [0.1, 0, 0.1, 0.8])],
)
def test_draws_follow_the_masked_probabilities(distribution, expected):
    rows = 20_000
    distribution.build(OBS, spaces.Discrete(4))
    params = torch.tensor([1.0, 99, 3, 4]).log().expand(rows, 4)
    mask = torch.tensor([True, False, True, True]).expand(rows, 4)
    noise = torch.from_numpy(distribution.noise(np.random.default_rng(0), rows))
    action, log_prob = distribution(params, noise, mask)
    chosen, expected = action.long().squeeze(1).numpy(), np.array(expected)
    counts = np.bincount(chosen)
    assert counts[1] == 0
    assert chisquare(counts[expected > 0], rows * expected[expected > 0]).pvalue > 0.001
    np.testing.assert_allclose(log_prob.exp(), expected[chosen], rtol=1e-5)


def test_a_distribution_names_the_part_that_it_cannot_serve():
    with pytest.raises(SpaceError, match=r"needs Box actions, but action\.grip is Discrete\(2\)"):
        SquashedNormal().build(OBS, spaces.Dict(arm=BOX, grip=spaces.Discrete(2)))
