import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit.kernels import acting, distributions, references
from tests.kernels.native_support import (
    assert_close,
    assert_matches_reference,
    batches,
    floats,
    generators,
    instruction_set,  # noqa: F401
    nn,
    normal,
    random_mask,
    tensor,
)

examples = settings(max_examples=30)
widths = st.sampled_from([1, 2, 3, 6, 17, 40])
scales = st.sampled_from([0.01, 1, 30])


def assert_acts_like(reference, *arguments):
    with references():
        expected = reference(*map(tensor, arguments))
    assert_close(acting.acting_kernel(reference.__name__)(*arguments), expected)


def with_loss(results):
    """Puts first a loss that gives each element of each result a gradient of its own."""
    rng = np.random.default_rng(0)
    return sum((r * tensor(normal(rng, *r.shape))).sum() for r in results), *results


@examples
@given(generators, batches, widths, st.sampled_from([0.5, 10, math.inf]))
def test_normalize_matches_torch(rng, batch, width, clip):
    x = normal(rng, batch, width, scale=5)
    x[0, 0] = np.nan
    arguments = x, normal(rng, width), normal(rng, width), clip
    assert_close([nn.normalize(*arguments)], [acting.normalize(*map(tensor, arguments))])


@examples
@given(generators, batches, widths, scales, st.booleans(), st.booleans())
def test_categorical_act_matches_torch(rng, batch, width, scale, noisy, masked):
    uniform = rng.random((batch, 1), np.float32) if noisy else None
    mask = random_mask(rng, batch, width) if masked else None
    logits = normal(rng, batch, width, scale=scale)
    assert_acts_like(distributions.categorical_act, logits, uniform, mask)


@examples
@given(generators, batches, widths, st.sampled_from([0, 0.3, 1]), st.booleans(), st.booleans())
def test_epsilon_greedy_act_matches_torch(rng, batch, width, epsilon, noisy, masked):
    uniform = rng.random((batch, 2), np.float32) if noisy else None
    mask = random_mask(rng, batch, width) if masked else None
    q = normal(rng, batch, width).round()  # with ties
    assert_acts_like(distributions.epsilon_greedy_act, q, uniform, mask, epsilon)


@examples
@given(generators, batches, widths, st.booleans())
def test_gaussian_act_matches_torch(rng, batch, width, noisy):
    noise = normal(rng, batch, width) if noisy else None
    mean, log_std = normal(rng, batch, width), normal(rng, width)
    assert_acts_like(distributions.gaussian_act, mean, log_std, noise)


@examples
@given(generators, batches, widths, scales, st.booleans())
def test_squashed_act_matches_torch(rng, batch, width, scale, noisy):
    noise = normal(rng, batch, width) if noisy else None
    assert_acts_like(distributions.squashed_act, normal(rng, batch, 2 * width, scale=scale), noise)


@examples
@given(generators, batches, widths, scales, st.booleans())
def test_categorical_score_and_its_gradient_match_torch(rng, batch, width, scale, masked):
    mask = random_mask(rng, batch, width) if masked else None
    preference = rng.random((batch, width)) + (mask if masked else 0)
    action = tensor(floats(preference.argmax(1, keepdims=True)))
    assert_matches_reference(
        lambda logits: with_loss(distributions.categorical_score(logits, action, tensor(mask))),
        [normal(rng, batch, width, scale=scale)],
    )


@examples
@given(generators, batches, widths)
def test_gaussian_score_and_its_gradients_match_torch(rng, batch, width):
    action = tensor(normal(rng, batch, width))
    assert_matches_reference(
        lambda mean, log_std: with_loss(distributions.gaussian_score(mean, log_std, action)),
        [normal(rng, batch, width), normal(rng, width, scale=0.5)],
    )


@examples
@given(generators, batches, widths, scales)
def test_the_gradient_of_a_squashed_sample_matches_torch(rng, batch, width, scale):
    noise = tensor(normal(rng, batch, width))
    assert_matches_reference(
        lambda params: with_loss(distributions.squashed_act(params, noise)),
        [normal(rng, batch, 2 * width, scale=scale)],
    )


def test_probabilities_are_accurate_to_a_millionth_of_their_value():
    # With logits (x, 0) and action 1, the gradient at x is −p(0) = −1 / (1 + e^−x).
    x = floats(np.linspace(-80, 0, 50_000))
    ones = np.ones_like(x)
    logits = np.stack([x, 0 * x], 1)
    gradient = nn.categorical_score_backward(logits, ones[:, None], None, ones, 0 * ones)
    np.testing.assert_allclose(-gradient[:, 0], 1 / (1 + np.exp(-x.astype(float))), rtol=1e-6)


@pytest.mark.parametrize(("draw", "expected"), [(0, 1), (0.49, 1), (0.51, 3), (1, 3)])
def test_no_draw_takes_a_masked_action(draw, expected):
    values, mask = floats([[100, 0, np.nan, 0, 100]]), np.array([[0, 1, 0, 1, 0]], bool)
    for action, log_prob in (
        nn.categorical_act(values, floats([[draw]]), mask),
        nn.epsilon_greedy_act(values, floats([[0, draw]]), mask, 1.0),
    ):
        assert action.item() == expected
        assert log_prob.item() == pytest.approx(math.log(1 / 2))


def test_a_mask_that_allows_nothing_is_refused():
    values, mask = floats([[0, 0], [0, 0]]), np.array([[1, 0], [0, 0]], bool)
    with pytest.raises(ValueError, match="allows no action in row 1"):
        nn.categorical_act(values, None, mask)
    with pytest.raises(ValueError, match="allows no action in row 1"):
        nn.epsilon_greedy_act(values, None, mask, 0.1)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    "act",
    [
        lambda values: nn.categorical_act(values, None, None),
        lambda values: nn.categorical_act(values, np.zeros((2, 1)), None),
        lambda values: nn.epsilon_greedy_act(values, np.zeros((2, 2)), None, 1.0),
        lambda values: nn.gaussian_act(values, np.zeros(2), None),
        lambda values: nn.gaussian_act(np.zeros((2, 2)), values[1], None),
        lambda values: nn.squashed_act(values, None),
    ],
    ids=["mode", "sample", "explore", "mean", "log_std", "squashed"],
)
def test_acting_on_non_finite_outputs_is_refused(act, bad):
    with pytest.raises(ValueError, match="not finite"):
        act(floats([[0, 0], [0, bad]]))


def test_a_saturated_action_has_a_finite_log_density():
    # log N(0) − log(1 − tanh² u), where 1 − tanh² u tends to 4 e^−2|u|.
    action, log_prob = nn.squashed_act(floats([[-1000, 0]]), floats([[0]]))
    assert action.item() == -1
    assert log_prob.item() == pytest.approx(-0.5 * math.log(2 * math.pi) - math.log(4) + 2000)


def test_scoring_a_nan_logit_gives_nan_in_its_row_only():
    logits = torch.tensor([[0, math.nan], [math.nan, 0], [0, 0]])
    for result in distributions.categorical_score(logits, torch.zeros(3, 1), None):
        assert result.isnan().tolist() == [True, True, False]
