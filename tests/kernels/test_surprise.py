"""The average plan, surprise, and sampling by score."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from rlkit import RlkitError
from rlkit.kernels import EMAPlanTracker, plan_surprise, priority_sample, references

pytestmark = pytest.mark.usefixtures("backend")
seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 40), st.integers(1, 9), st.sampled_from([0, 0.5, 0.99, 1]))
def test_the_average_copies_the_first_plan_and_discounts_the_rest(seed, rows, dim, decay):
    plans = np.random.default_rng(seed).standard_normal((rows, dim), np.float32)
    shares = decay ** np.arange(rows - 1.0, -1, -1)
    shares[1:] *= 1 - decay
    together, in_turn = EMAPlanTracker(dim, decay), EMAPlanTracker(dim, decay)
    together.update(plans[:0])
    np.testing.assert_allclose(together.update(plans), shares @ plans, atol=1e-12)
    with references():
        for plan in plans:
            in_turn.update(plan)
    assert (in_turn.mean.tolist(), in_turn.count) == (together.mean.tolist(), rows)


def test_the_average_shares_no_memory_and_resumes_from_its_state():
    tracker, resumed, plan = EMAPlanTracker(2), EMAPlanTracker(2), np.array([100.0, 0])
    before = tracker.update(plan)
    plan[:] = 0, 100
    resumed.load_state_dict(tracker.state_dict())
    assert tracker.update(plan).tolist() == resumed.update(plan).tolist() == pytest.approx([99, 1])
    assert before.tolist() == [100, 0]


def test_a_refused_plan_leaves_the_average_alone():
    tracker = EMAPlanTracker(1)
    tracker.update(3)
    with pytest.raises(RlkitError, match=r"plans\[1, 0\] is nan"):
        tracker.update([[1], [np.nan]])
    assert (tracker.mean.tolist(), tracker.count) == ([3], 1)


def test_surprise_is_squared_distance_plus_the_size_of_the_reward():
    assert plan_surprise([4, 5], [1, 1], -2, alpha=0.5) == 3**2 + 4**2 + 1
    assert plan_surprise([[4, 5], [1, 1]], [1, 1], 2).tolist() == [27, 2]


@given(seeds, st.sampled_from([(0,), (1,), (33,), (2, 3)]), st.integers(1, 70))
def test_surprise_takes_any_leading_axes_and_layout(seed, shape, dim):
    rng = np.random.default_rng(seed)
    plans = rng.standard_normal((*shape, 2 * dim), np.float32)[..., ::2]
    mean, rewards = rng.standard_normal(dim), rng.integers(-3, 3, shape, np.int32)
    expected = np.linalg.norm(plans - mean, axis=-1) ** 2 + 2 * abs(rewards)
    np.testing.assert_allclose(plan_surprise(plans, mean, rewards, 2), expected, rtol=1e-12)


@given(seeds, st.integers(1, 300), st.sampled_from([0.01, 1, 50]), st.floats(0, 1))
def test_one_seed_gives_the_references_samples_and_weights_follow_p(seed, size, temperature, beta):
    scores = 10 * np.random.default_rng(seed).standard_normal(size)
    indices, weights = priority_sample(scores, 100, temperature, beta, seed)
    with references():
        assert indices.tolist() == priority_sample(scores, 100, temperature, beta, seed)[0].tolist()
    p = special.softmax(scores / temperature)
    np.testing.assert_allclose(weights, (size * p[indices]) ** -beta, rtol=1e-9)


def test_samples_follow_the_softmax_and_weights_undo_it():
    p, draws = np.array([0.1, 0.2, 0.3, 0.4]), 40_000
    indices, weights = priority_sample(2 * np.log(p) + 1e6, draws, temperature=2, beta=1)
    assert stats.chisquare(np.bincount(indices), draws * p).pvalue > 1e-3
    assert np.average(indices, weights=weights) == pytest.approx(1.5, abs=0.03)


def test_extreme_scores_give_finite_weights_and_never_a_row_without_mass():
    indices, weights = priority_sample([-1e308, 1e308, 0, 1e308, -1e308], 50, 1e-300, beta=1)
    assert set(indices) == {1, 3}
    assert weights.tolist() == pytest.approx([1 / (5 * 0.5)] * 50)


def test_a_generator_moves_on_and_a_seed_does_not():
    rng, scores = np.random.default_rng(3), np.zeros(1000)
    first, second = (priority_sample(scores, 5, seed=rng)[0].tolist() for _ in range(2))
    assert first == priority_sample(scores, 5, seed=3)[0].tolist() != second


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EMAPlanTracker(0), "dim is 0"),
        (lambda: EMAPlanTracker(2, 1.5), "decay is 1.5"),
        (lambda: EMAPlanTracker(2).update([1, 2, 3, 4]), "last axis must be 2"),
        (lambda: EMAPlanTracker(2).load_state_dict(EMAPlanTracker(3).state_dict()), "dim is 2"),
        (lambda: plan_surprise(np.ones((5, 2)), [0, 0], [1, 2, 3]), "one per plan"),
        (lambda: plan_surprise([1, 2], [[0, 0]], 0), "mean has shape"),
        (lambda: plan_surprise([1e200], [0], 0), "overflows"),
        (lambda: plan_surprise([1], [0], np.nan), "rewards is nan"),
        (lambda: priority_sample([], 1), "N at least 1"),
        (lambda: priority_sample([0, np.nan], 1), r"scores\[1\] is nan"),
        (lambda: priority_sample([0], -1), "n is -1"),
        (lambda: priority_sample([0], 1, temperature=0), "above 0"),
        (lambda: priority_sample([0], 1, beta=2), "beta is 2"),
        (lambda: priority_sample([0], 1, seed=-1), "seed is -1"),
    ],
)
def test_what_a_formula_cannot_take_is_named(call, message):
    with pytest.raises(RlkitError, match=message):
        call()
