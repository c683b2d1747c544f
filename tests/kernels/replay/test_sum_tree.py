"""The sum tree, in C++ and on its reference."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from rlkit.common.errors import StorageError
from rlkit.kernels.replay import ReplayKernels, SumTree, save_masses


def tree_of(masses, capacity=None):
    tree = ReplayKernels().sum_tree(capacity or len(masses))
    tree.extend(masses)
    return tree


@settings(max_examples=60)
@given(
    st.integers(1, 700), st.integers(0, 900), st.sampled_from([0, 0.3, 1]), st.integers(0, 2**32)
)
def test_both_trees_agree_with_each_other_and_with_a_list(capacity, start, floor, seed):
    rng = np.random.default_rng(seed)
    trees, masses = [ReplayKernels().sum_tree(capacity, start), SumTree(capacity, start)], []
    for count in rng.integers(1, 200, 4).tolist():
        new = np.exp(rng.normal(size=count) * 5) * (rng.random(count) < 0.8)
        masses += [*new, 0.5, 0.5]
        serials, values = rng.integers(start + len(masses), size=count), rng.random(count)
        for serial, value in zip(serials, values, strict=True):
            if serial >= start:
                masses[serial - start] = value
        fractions, results = np.append(rng.random(20), [0, 1]), []
        for tree in trees:
            tree.extend(new)
            tree.append(2, 0.5)
            tree.update(serials, values)
            results.append([*tree.draw(fractions, floor), tree.total(), save_masses(tree)])
            held = np.array(masses[-capacity:])
            assert tree.least() == held[held > 0].min()
            assert tree.squares() == pytest.approx(math.fsum(held**2), rel=1e-12)
        assert_equal(*results)

        drawn, probability, total, saved = results[0]
        assert_array_equal(saved, held)
        assert total == pytest.approx(math.fsum(held), rel=1e-12)
        expected = (1 - floor) * np.array(masses)[drawn - start] / total + floor / len(held)
        assert_allclose(probability, expected, rtol=1e-12)
        assert (probability > 0).all()


def test_evenly_spaced_draws_land_in_proportion(backend):
    masses = np.arange(100) % 4
    drawn, _ = tree_of(masses).draw((np.arange(masses.sum()) + 0.5) / masses.sum())
    assert_array_equal(np.bincount(drawn, minlength=100), masses)


def test_draws_at_the_ends_stay_in_the_filled_part_and_sums_do_not_drift(backend):
    rng = np.random.default_rng(0)
    tree = tree_of(np.ones(100), capacity=500)
    for scale in np.logspace(12, -12, 1000):  # a running sum would be left with only its errors
        tree.update(rng.integers(100, size=1000), rng.random(1000) * scale)
    assert tree.total() == pytest.approx(math.fsum(save_masses(tree)), rel=1e-12, abs=0)
    assert tree.draw([0.0, 1.0])[0].tolist() == [0, 99]


def test_read_only_strided_and_int32_arrays_update_the_right_rows(backend):
    tree = tree_of(np.ones(5))
    masses = np.arange(6, dtype=np.float32)
    masses.flags.writeable = False
    tree.update(np.arange(5, dtype=np.int32)[::-2], masses[1::2])
    assert save_masses(tree).tolist() == [5, 1, 3, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: tree.update(np.arange(5), np.ones(3)), "5 rows need as many"),
        (lambda tree: tree.update([0, 5], [2.0, 2.0]), "no row 5"),
        (lambda tree: tree.update([0, -1], [2.0, 2.0]), "no row -1"),
        (lambda tree: tree.update([0, 1], [2.0, np.nan]), "Masses"),
        (lambda tree: tree.extend([2.0, np.inf]), "Masses"),
        (lambda tree: tree.append(1, -1.0), "Masses"),
        (lambda tree: tree.append(-1, 1.0), "Cannot add"),
        (lambda tree: tree.masses(0, 6), "not all held"),
        (lambda tree: tree.draw([1.5]), "from 0 to 1"),
        (lambda tree: tree.draw([0.5], 2.0), "floor"),
    ],
)
def test_bad_arguments_are_refused_and_change_nothing(backend, call, message):
    tree = tree_of(np.ones(5))
    with pytest.raises(StorageError, match=message):
        call(tree)
    assert (save_masses(tree).tolist(), tree.total(), tree.added) == ([1] * 5, 5, 5)


def test_a_tree_without_mass_cannot_be_drawn_from(backend):
    with pytest.raises(StorageError, match="no rows"):
        tree_of(np.zeros(3)).draw([0.5])
