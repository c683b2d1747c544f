"""The cost model of attention, and the priority and efficiency that are built on it."""

import math
import os
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit import RlkitError
from rlkit.kernels import (
    attention_bandwidth_cost,
    bandwidth_aware_priorities,
    bandwidth_efficiency,
    effective_bandwidth_cost,
)

pytestmark = pytest.mark.usefixtures("backend")
LONGEST = 2**32 - 1
amounts = st.floats(0, 1e9)
rewards = st.floats(-1e9, 1e9)


def test_a_cost_counts_the_pairs_that_new_tokens_attend_to():
    assert attention_bandwidth_cost(4) == 1 + 2 + 3 + 4
    assert effective_bandwidth_cost(128, 96) == sum(range(97, 129)) == 3600
    assert effective_bandwidth_cost(128, 96, scale=0.5) == 1800


@given(st.lists(st.tuples(st.integers(0, LONGEST), st.integers(-(2**63), 2**63 - 1))))
def test_costs_are_exact_for_any_length_and_reuse_is_clamped(rows):
    lengths, reused = np.array(rows, np.int64).reshape(-1, 2).T
    expected = [math.comb(t + 1, 2) - math.comb(min(max(r, 0), t) + 1, 2) for t, r in rows]
    assert effective_bandwidth_cost(lengths, reused).tolist() == expected


def test_narrow_integers_do_not_overflow_and_the_longest_length_fits():
    assert attention_bandwidth_cost(np.array([100_000], np.int32))[0] == 50_000 * 100_001
    assert attention_bandwidth_cost(np.uint8(255), 3) == 3 * 255 * 128
    assert attention_bandwidth_cost(LONGEST) == LONGEST * 2**31
    assert effective_bandwidth_cost(LONGEST, LONGEST - 1, 1.0) == LONGEST  # no cancellation


def test_numbers_give_numbers_and_arrays_broadcast():
    assert type(attention_bandwidth_cost(3.0)) is int
    assert type(attention_bandwidth_cost(3, 1.0)) is float
    assert type(bandwidth_aware_priorities(1, 2, 3)) is float
    assert effective_bandwidth_cost([[2], [3]], [0, 1, 2]).tolist() == [[3, 2, 0], [6, 5, 3]]


@given(st.lists(st.tuples(rewards, amounts, amounts)))
def test_a_priority_is_the_literal_formula(rows):
    found = bandwidth_aware_priorities(*np.reshape(rows, (-1, 3)).T)
    assert found.tolist() == [reward / (cost + wait + 1e-6) for reward, cost, wait in rows]


@given(st.lists(amounts), st.lists(st.floats(1, 1e9), min_size=1), st.lists(rewards))
def test_efficiency_sums_each_argument_and_counts_the_size_of_each_loss(gains, costs, losses):
    expected = sum(map(Fraction, gains)) / sum(map(Fraction, [*costs, *map(abs, losses)]))
    assert bandwidth_efficiency(gains, costs, losses) == pytest.approx(float(expected), rel=1e-12)


def test_efficiency_of_one_step_and_one_update_and_of_nothing():
    assert bandwidth_efficiency(0.5, effective_bandwidth_cost(64, 48), -0.02) == 0.5 / 904.02
    assert bandwidth_efficiency(3, 0, []) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: attention_bandwidth_cost([1, -1]), r"seq_len\[1\] is -1"),
        (lambda: attention_bandwidth_cost(LONGEST + 1), "from 0 to 4294967295"),
        (lambda: attention_bandwidth_cost(2**63), "within int64"),
        (lambda: attention_bandwidth_cost(2**64), "at most 64 bits"),
        (lambda: attention_bandwidth_cost(1.5), "whole number"),
        (lambda: attention_bandwidth_cost(np.nan), "whole number"),
        (lambda: attention_bandwidth_cost("3"), "must be a number"),
        (lambda: attention_bandwidth_cost([[1], [1, 2]]), "regular array"),
        (lambda: attention_bandwidth_cost(LONGEST, 2), "overflows int64"),
        (lambda: attention_bandwidth_cost(0, 2**63), "overflows int64"),
        (lambda: attention_bandwidth_cost(0, 10**400), "scale is"),
        (lambda: attention_bandwidth_cost(LONGEST, 1e300), "overflows float64"),
        (lambda: attention_bandwidth_cost(1, np.nan), "scale is nan"),
        (lambda: effective_bandwidth_cost([1, 2], [1, 2, 3]), r"seq_len \(2,\), reuse_len \(3,\)"),
        (lambda: bandwidth_aware_priorities([1] * 5, [1] * 3, 0), "do not broadcast"),
        (lambda: bandwidth_aware_priorities([0, np.inf], 1, 0), r"rewards\[1\] is inf"),
        (lambda: bandwidth_aware_priorities(1, 1, -1), "queue_times is -1"),
        (lambda: bandwidth_aware_priorities(1, 0, 0, eps=0), "divide by zero"),
        (lambda: bandwidth_aware_priorities(1e308, 0, 0), "overflows"),
        (lambda: bandwidth_efficiency(1, -1, 0), "rollout_cost is -1"),
        (lambda: bandwidth_efficiency(1, [1e308, 1e308], 0), "overflows"),
    ],
)
def test_what_a_formula_cannot_take_is_named(call, message):
    with pytest.raises(RlkitError, match=message):
        call()


def test_the_kernels_load_without_torch(backend):
    code = "import sys, rlkit.kernels as k; print(k.kernels_available(), 'torch' in sys.modules)"
    env = {**os.environ, "RLKIT_NATIVE": str(int(backend == "native"))}
    printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert printed.split() == [str(backend == "native"), "False"]
