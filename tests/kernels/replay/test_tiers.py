"""Scoring, mixed draws and cold reads in C++, against their references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rlkit.common.errors import StorageError
from rlkit.kernels import kernels_available, references
from rlkit.kernels.replay import Column, Layout, ReplayKernels

pytestmark = pytest.mark.skipif(not kernels_available(), reason="the kernels are off")


def both():
    with references():
        reference = ReplayKernels()
    return ReplayKernels(), reference


@pytest.mark.parametrize("width", [1, 8, 21])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize("horizon", [0, 10])
def test_scores_and_masses_match(width, dtype, horizon):
    rng = np.random.default_rng(0)
    plans = rng.normal(0, 9, (13, 2 * width)).astype(dtype)[:, ::2]
    rewards, mean, results = rng.normal(size=13).astype("f4"), rng.normal(size=width), []
    for kernels in both():
        scores, moved = kernels.surprise(plans, rewards, 0.5, mean, 0.01)
        masses, moments = kernels.standardise(scores, (50, 80.0 * width, 1e4), horizon, 2, 0.5)
        results.append(np.concatenate([scores, moved, masses, moments]))
    assert_allclose(*results, rtol=1e-12)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_mixed_draws_match(share):
    rng, results = np.random.default_rng(0), []
    masses, fractions = rng.random(50) + 0.1, np.append(rng.random(20), [0, 1])
    cold = rng.integers(10, size=60), rng.random(60) + 0.01
    for kernels in both():
        hot = kernels.sum_tree(30, 10)
        hot.extend(masses)
        hot.drop_before(35)
        assert hot.update([34, 40, 40, 60], [1, 2, 3, 4], True) == 2
        assert hot.total() == pytest.approx(masses[25:].sum() - masses[30] + 3)
        results.append(
            np.hstack(kernels.mix(hot, fractions, 0.5, share, 0.7, *cold, 3, 2, 0.01, 0.8))
        )
        short = kernels.mix(hot, fractions, 0.5, share, 0.7, *cold, 59, 2, 0.01, 0.8)
        assert (short is None) == (share > 0)
    assert_array_equal(*results)


@pytest.mark.parametrize(
    "call",
    [
        lambda k: k.surprise(np.ones((2, 3)), np.ones(5), 1, np.ones(3), 0.01),
        lambda k: k.surprise(np.ones((2, 3)), np.ones(2), 1, np.ones(4), 0.01),
        lambda k: k.standardise(np.array([np.inf]), (0, 0, 0), 10, 2, 1),
        lambda k: k.standardise(np.zeros(0), (0, 0, 0), 10, 2, 1),
        lambda k: k.mix(k.sum_tree(4), [0.5], 0, 1, 1, np.arange(5), np.ones(3), 0, 0, 1, 1),
        lambda k: k.sum_tree(4).drop_before(1),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call):
    for kernels in both():
        with pytest.raises(StorageError):
            call(kernels)


@pytest.mark.parametrize(
    "call",
    [
        lambda files: files.add(b"file", 0, 2, [0, 1, 2, 4], [0, 9, 18]),
        lambda files: files.add(b"file", 0, 2, [0, 1, 2, 3], [0, 9]),
        lambda files: files.add(b"file", 0, 2, [0, 1, 2, 3], [0, 9, 5]),
        lambda files: files.add(b"file", 1, 2, [0, 1, 2, 3], [0, 9, 18]),
        lambda files: files.fill([0], [0], 4, [np.zeros((1, 2), np.float32)]),
        lambda files: files.fill([9], [9], 4, [np.zeros((1, 1), np.float32)]),
    ],
)
def test_native_cold_files_check_their_index_and_their_targets(call):
    files = ReplayKernels().cold_files(Layout((Column(np.dtype(np.float32), (2,)),)), 4)
    with pytest.raises(StorageError):
        call(files)
