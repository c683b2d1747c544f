"""PPO's loss with a weight for each row."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit import RlkitError
from rlkit.kernels.losses import ppo_loss
from tests.kernels.native_support import (
    assert_close,
    assert_matches_reference,
    batches,
    floats,
    generators,
    normal,
    tensor,
)

examples = settings(max_examples=30)
OPTIONS = {"clip_range": 0.2, "vf_coef": 0.5, "ent_coef": 0.1, "normalize_advantage": True}


def minibatch(rng, size):
    """log_prob, entropy, value, old_log_prob, advantage and returns."""
    log_prob, entropy, advantage, returns = normal(rng, 4, size)
    old_log_prob = log_prob + normal(rng, size, scale=0.3)
    return [log_prob, entropy, normal(rng, size, 1), old_log_prob, advantage + 1, returns]


def evaluate(batch, **options):
    """The loss, its figures, and the gradients of log_prob, entropy and value."""
    variables = [tensor(x).requires_grad_() for x in batch[:3]]
    options = OPTIONS | {name: tensor(option) for name, option in options.items()}
    loss, stats = ppo_loss(*variables, *map(tensor, batch[3:]), **options)
    loss.backward()
    return loss.item(), stats, [variable.grad.numpy() for variable in variables]


@examples
@given(generators, batches, st.booleans(), st.sampled_from([(1, 0), (0, 1), (1, 1)]))
def test_the_weighted_loss_and_its_gradients_match_torch(rng, size, normalize, present):
    batch = minibatch(rng, size)
    drawn = normal(rng, 2, size).clip(0)
    weight, policy_weight = (tensor(w) if p else None for w, p in zip(drawn, present, strict=True))
    options = OPTIONS | {"normalize_advantage": normalize}

    def compute(*variables):
        loss, stats = ppo_loss(
            *variables,
            *map(tensor, batch[3:]),
            **options,
            weight=weight,
            policy_weight=policy_weight,
        )
        return loss, *stats

    assert_matches_reference(compute, batch[:3])


@examples
@given(generators, batches)
def test_weights_of_one_change_nothing(backend, rng, size):
    batch, ones = minibatch(rng, size), np.ones(size, np.float32)
    loss, stats, grads = evaluate(batch, weight=ones, policy_weight=ones)
    plain_loss, plain_stats, plain_grads = evaluate(batch)
    assert_close([loss, *stats, *grads], [plain_loss, *plain_stats, *plain_grads], 1e-6)


def test_weights_apply_outside_the_clip_and_are_averaged_over_the_batch(backend):
    ratio = np.array([1.1, 2.0])  # the second is clipped to 1.2
    batch = [floats(x) for x in (np.log(ratio), [1, 2], [[1], [3]], [0, 0], [1, 1], [0, 0])]
    weights = {"weight": floats([2, 0.5]), "policy_weight": floats([3, 1])}
    _, stats, (d_log_prob, _, _) = evaluate(batch, normalize_advantage=False, **weights)
    kl = np.average(ratio - 1 - np.log(ratio), weights=[3, 1])
    expected = -(3 * 1.1 + 1.2) / 2, (2 * 1 + 0.5 * 9) / 2, (2 * 1 + 0.5 * 2) / 2, kl, 1 / 4
    assert tuple(stats) == pytest.approx(expected, rel=1e-5)
    assert d_log_prob.tolist() == pytest.approx([-3 * 1.1 / 2, 0])


@examples
@given(generators, st.sampled_from([2, 7, 33]))
def test_advantages_are_standardised_by_their_weighted_mean_and_deviation(backend, rng, size):
    batch, weight = minibatch(rng, size), floats(rng.uniform(0.1, 2, size))
    batch[3], advantage = batch[0], batch[4].astype(float)
    centred = advantage - np.average(advantage, weights=weight)
    expected = -weight * centred / np.sqrt(np.cov(advantage, aweights=weight)) / size
    assert_close(evaluate(batch, policy_weight=weight)[2][:1], [floats(expected)])


@pytest.mark.parametrize("kept", [1, 2, 5])
def test_rows_of_weight_zero_leave_the_policy_term_alone_whatever_they_hold(backend, kept):
    batch = minibatch(np.random.default_rng(0), 8)
    _, alone, (expected, _, _) = evaluate([x[:kept] for x in batch])
    batch[3][kept:], batch[4][-2:] = -1e4, (np.nan, np.inf)
    loss, stats, (found, _, _) = evaluate(batch, policy_weight=floats(np.arange(8) < kept))
    assert np.isfinite(loss)
    assert stats.policy_loss == pytest.approx(alone.policy_loss * kept / 8, abs=1e-6)
    assert stats[3:] == pytest.approx(alone[3:], abs=1e-6)
    assert found[:kept] == pytest.approx(expected * kept / 8, abs=1e-6)
    assert not found[kept:].any()


def test_with_no_policy_weight_at_all_only_the_critic_and_entropy_remain(backend):
    batch = minibatch(np.random.default_rng(0), 8)
    loss, stats, grads = evaluate(batch, policy_weight=np.zeros(8, np.float32))
    plain = evaluate(batch)[1]
    assert (stats.policy_loss, stats.approx_kl, stats.clip_fraction) == (0, 0, 0)
    assert loss == pytest.approx(0.5 * plain.value_loss - 0.1 * plain.entropy)
    assert not grads[0].any()


@pytest.mark.parametrize("name", ["weight", "policy_weight"])
def test_weights_get_no_gradient_and_may_be_a_mask(backend, name):
    batch, weight = minibatch(np.random.default_rng(0), 3), torch.tensor([1.0, 0, 1])
    loss = evaluate(batch, **{name: weight.requires_grad_()})[0]
    assert weight.grad is None
    assert evaluate(batch, **{name: weight > 0})[0] == loss


@pytest.mark.parametrize("name", ["weight", "policy_weight"])
@pytest.mark.parametrize("bad", [[1, -1], [1, np.nan], [np.inf, 1], [1], [[1], [1]]])
def test_a_bad_weight_is_named(backend, name, bad):
    with pytest.raises(RlkitError, match=f"^{name}"):
        evaluate(minibatch(np.random.default_rng(0), 2), **{name: floats(bad)})
