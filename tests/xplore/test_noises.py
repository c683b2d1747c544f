"""Action noise, state-dependent exploration, and divergences."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from torch import distributions as td

from rlkit import Linear
from rlkit.agent import DDPG, PPO, SAC
from rlkit.common.actions import ActionCodec
from rlkit.common.errors import SpaceError
from rlkit.xplore.distribution import (
    NormalNoise,
    OrnsteinUhlenbeckNoise,
    SquashedStateDependent,
    StateDependent,
    TruncatedNormalNoise,
    default_distribution,
)
from rlkit.xplore.distribution.stream import NoiseStream
from tests.envs import Spaces

OBS, BOX = spaces.Box(0, 1, (1,)), spaces.Box(-2, 2, (2,))
WITH_KERNELS = [NormalNoise, TruncatedNormalNoise, OrnsteinUhlenbeckNoise, StateDependent]


def numbers(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def noise_of(distribution, rows):
    return torch.from_numpy(distribution.noise(np.random.default_rng(0), rows))


def test_normal_noise_is_added_after_tanh_and_kept_within_the_bounds():
    action, _ = NormalNoise(0.5).build(OBS, BOX)(torch.tensor([[0.3, 2.0]]), torch.ones(1, 2))
    assert action[0].tolist() == pytest.approx([np.tanh(0.3) + 0.5, 1])


def test_sigma_follows_its_schedule():
    noise = NormalNoise(Linear(1, 0, steps=40))
    assert DDPG(Spaces(action_space=BOX), distribution=noise).train(10)["sigma"] == 0.75


@pytest.mark.parametrize("limit", [0.5, 2, 3])
def test_truncated_noise_is_the_truncated_normals_quantile(limit):
    uniform = torch.linspace(0, 1, 202).reshape(-1, 2)
    offset = TruncatedNormalNoise(0.1, limit).build(OBS, BOX).offset(uniform)
    expected = stats.truncnorm.ppf(uniform.double(), -limit, limit, scale=0.1)
    np.testing.assert_allclose(offset, expected, atol=1e-5)


def test_ornstein_uhlenbeck_noise_follows_its_recursion_within_episodes_only():
    rows, distribution = 20_000, OrnsteinUhlenbeckNoise(sigma=0.2, theta=0.15).build(OBS, BOX)
    stream, first = NoiseStream(distribution, rows), np.arange(rows) % 2 == 0
    x, y = (distribution.offset(stream.draw(flags, None))[:, 0] for flags in (first | True, first))
    assert (y - 0.85 * x)[~first].std() == pytest.approx(0.2, rel=0.03)
    assert np.corrcoef(x[first], y[first])[0, 1] == pytest.approx(0, abs=0.03)
    assert [x.std(), y.std()] == pytest.approx([0.2 / np.sqrt(1 - 0.85**2)] * 2, rel=0.03)


def test_each_env_keeps_its_noise_matrix_for_so_many_of_its_own_steps_or_its_episode():
    stream = NoiseStream(StateDependent(resample_every=3).build(OBS, BOX), 2)
    seen = []
    for first in (True, False, False, False, True, False):
        seen.append(stream.draw(np.array([first]), np.array([1]))[0, 0])
        stream.draw(np.array([False]), np.array([0]))
    assert (np.diff(seen) != 0).tolist() == [False, False, True, True, False]


def test_state_dependent_actions_have_the_variance_that_scoring_assumes():
    rows, distribution = 20_000, StateDependent().build(OBS, BOX)
    distribution.log_std.data += numbers(0, 64, 2) / 2
    z = numbers(1, 1, 64).expand(rows, -1)
    with torch.no_grad():
        action, log_prob = distribution(z, noise_of(distribution, rows))
        peer = td.Normal(
            distribution.mean(z), (z[..., None] * distribution.log_std.exp()).norm(dim=1)
        )
        scored, entropy = distribution.score(z, action)
    torch.testing.assert_close(action.std(0), peer.scale[0], rtol=0.03, atol=0)
    torch.testing.assert_close(log_prob, peer.log_prob(action).sum(1), atol=1e-4, rtol=0)
    torch.testing.assert_close(scored, log_prob)
    torch.testing.assert_close(entropy, peer.entropy().sum(1))


def test_the_squashed_state_dependent_density_matches_a_tanh_transform():
    distribution, z = SquashedStateDependent().build(OBS, BOX), numbers(0, 5, 64)
    action, log_prob = distribution(z, noise_of(distribution, 5))
    normal = td.Normal(distribution.mean(z), z.norm(dim=1, keepdim=True) * np.exp(-3))
    peer = td.TransformedDistribution(normal, td.TanhTransform())
    torch.testing.assert_close(log_prob, peer.log_prob(action).sum(1), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("cls", "name"), [(PPO, "state_dependent"), (SAC, "squashed_state_dependent")]
)
def test_state_dependent_noise_reads_the_actors_last_hidden_layer(cls, name):
    agent = cls("Pendulum-v1", hidden=(7, 5), activation="tanh").set(distribution=name)
    assert [layer.out_features for layer in agent.policy.actor.layers] == [7, 5]
    assert agent.policy(100 * numbers(0, 9, 3)).abs().max() <= 1


@pytest.mark.parametrize("cls", WITH_KERNELS)
@pytest.mark.parametrize("sample", [False, True])
def test_acting_on_arrays_equals_torch(cls, sample, backend):
    distribution = cls().build(OBS, BOX)
    params, kernel = numbers(0, 5, distribution.head_dim), distribution.kernel()
    assert (kernel is None) == (backend == "reference")
    if kernel:
        noise = noise_of(distribution, 5) if sample else None
        found = kernel(params.numpy(), noise.numpy() if sample else None, None)
        torch.testing.assert_close(list(map(torch.from_numpy, found)), distribution(params, noise))


@pytest.mark.parametrize("cls", [NormalNoise, SquashedStateDependent])
def test_unbounded_actions_are_refused(cls):
    with pytest.raises(SpaceError, match=f"{cls.__name__} maps onto the action's bounds"):
        cls().build(OBS, spaces.Box(-np.inf, np.inf, (2,)))


def test_divergences_of_every_kind_of_action_match_torch():
    parts = [spaces.Discrete(3), spaces.MultiDiscrete([2, 2]), spaces.MultiBinary(2), BOX]
    space = spaces.Tuple(parts)
    distribution = default_distribution(ActionCodec(space)).build(OBS, space)

    def both(seed, log_std):
        distribution.parts[3].log_std.data.fill_(log_std)
        params = numbers(seed, 4, 11)
        a, b, c, d = params.split([3, 4, 2, 2], 1)
        peers = [td.Categorical(logits=x.unflatten(1, (n, -1))) for x, n in ((a, 1), (b, 2))]
        peers += [td.Bernoulli(logits=c), td.Normal(d, np.exp(log_std))]
        return distribution.statistics(params), peers

    (p, ps), (q, qs) = both(0, 0.3), both(1, -0.2)
    expected = sum(td.kl_divergence(x, y).sum(1) for x, y in zip(ps, qs, strict=True))
    torch.testing.assert_close(distribution.kl(p, q), expected.float())


def test_a_masked_choice_adds_nothing_to_a_divergence():
    space, mask = spaces.Discrete(3), torch.tensor([[True, False, True]])
    distribution = default_distribution(ActionCodec(space)).build(OBS, space)
    p, q = numbers(0, 1, 3), numbers(1, 1, 3)
    found = distribution.kl(distribution.statistics(p, mask), distribution.statistics(q, mask))
    expected = td.kl_divergence(*(td.Categorical(logits=x[:, [0, 2]]) for x in (p, q)))
    torch.testing.assert_close(found, expected)
