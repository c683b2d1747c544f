"""Cold rows are drawn and read early. That changes neither the probabilities nor a resume."""

import os
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.stats import chisquare

from rlkit.common.errors import CheckpointError, StorageError
from rlkit.kernels import kernels_available, references
from rlkit.xploit.storage import HotColdReplay
from tests.sanitized.marks import forks_among_threads
from tests.xploit.storage.replays import CHOICE, arrays, counting, learn, rows
from tests.xploit.storage.test_hot_cold import files, filled, masses, probabilities
from tests.xploit.storage.test_replay_state import saved

needs_native = pytest.mark.skipif(not kernels_available(), reason="the kernels are off")


def train(replay, start, stop):
    batches = []
    for t in range(start, stop):
        replay.store(counting(t, t + 1))
        batch = replay.sample(8)
        window = replay.runs(batch.index.numpy(), 2, 1)
        learn(replay, batch.index.numpy())
        batches.append([arrays(batch, replay), window.rows.state_dict(), replay.metrics()])
    return batches


def test_small_batches_follow_the_whole_probability_and_their_weights_undo_it():
    scores = np.arange(1000.0) + np.random.default_rng(0).exponential(100, 1000)
    replay = filled(300, 700, 1000, beta=1)
    replay.update(np.arange(1000), scores)
    p = probabilities(scores, [(700, 0.3), (300, 0.7)], temperature=1, clip=2, floor=0.5)
    index, weight = map(np.concatenate, zip(*(replay.draw(32) for _ in range(4000)), strict=True))
    assert replay.state_dict()["tiers"]["pools"]
    assert chisquare(np.bincount(index), len(index) * p).pvalue > 0.001
    assert_allclose(weight, p.min() / p[index], rtol=1e-6)

    error = np.sqrt(((np.arange(1000) - 499.5) ** 2 / p).sum() / len(index)) / 1000
    assert abs(np.average(index, weights=weight) - 499.5) < 4 * error
    assert index.mean() - 499.5 > 100 * error
    share_error = np.sqrt(0.3 * 0.7 / 100_000)
    assert replay.metrics()["cold_share"] == pytest.approx(0.3, abs=4 * share_error)


def test_cold_share_is_the_part_of_the_draws_that_were_cold(backend):
    replay = filled(100, 100, 200)
    index = np.concatenate([replay.draw(count)[0] for count in (3, 50, 6)])
    assert replay.metrics()["cold_share"] == pytest.approx((index < 100).mean())


def test_weights_are_those_of_the_early_draw_less_the_rows_dropped_since(backend):
    replay = filled(100, 1600, 1700, beta=1, floor=0, hot_fraction=0.5)
    replay.update(np.arange(1700), np.arange(1700) % 7)
    then = masses(replay)[:1600]
    replay.draw(1)
    replay.update(np.arange(300, 400), np.full(100, -9))  # too few changes to discard the draws
    replay.store(counting(1700, 1900))
    index, weight = replay.draw(100)

    p = np.zeros(1900)
    p[200:1600], p[1800:] = 0.5 * then[200:] / then[200:].sum(), 0.5 / 100
    assert p[index].all()
    assert_allclose(weight, p[p > 0].min() / p[index], rtol=1e-6)


def test_early_draws_are_discarded_once_much_of_the_tier_has_changed(backend):
    replay = filled(100, 1600, 1700, floor=0, hot_fraction=0, temperature=0.05)
    replay.draw(1)
    replay.update(np.arange(1600), np.arange(1600) < 800)
    assert (replay.draw(50)[0] < 800).all()  # the others are e^40 times less likely


@needs_native
def test_reading_ahead_gives_what_reading_on_demand_does():
    ahead = filled(50, 400, 380, n_step=3)
    with references():
        on_demand = filled(50, 400, 380, n_step=3)
    assert ahead.native_pieces()["cold reads"] is None
    for ours, theirs in zip(train(ahead, 380, 560), train(on_demand, 380, 560), strict=True):
        assert_equal(ours[:2], theirs[:2])


@needs_native
def test_rows_that_were_read_ahead_need_no_file_but_others_report_its_loss(tmp_path):
    frames = np.random.default_rng(0).integers(9, size=(904, 4, 4), dtype=np.uint8)
    stacks = np.stack([frames[t : t + 3] for t in range(901)])
    replay = HotColdReplay(100, 800, n_step=2, frame_stack=3, hot_fraction=0, directory=tmp_path)
    replay.build(spaces.Box(0, 9, (3, 4, 4), np.uint8), CHOICE).store(rows(stacks[:-1], stacks[1:]))
    replay.draw(1)  # the pool has 800 / 8 draws
    for path in files(tmp_path):
        path.unlink()
    batch = replay.sample(99)
    assert_array_equal(batch.obs, stacks[batch.index])
    assert_array_equal(batch.next_obs, stacks[batch.index + 2])
    with pytest.raises(StorageError, match="cannot be read"):
        [replay.sample(100) for _ in range(2)]


@pytest.mark.parametrize("max_age", [None, 20])
def test_resuming_amid_early_draws_is_exact(backend, tmp_path, max_age):
    original = filled(50, 400, 420, n_step=3, max_age=max_age, sweep=0.5)
    resumed = original.fresh().bind(original.context)
    train(original, 420, 457)
    state = saved(original.state_dict(), tmp_path)
    assert state["tiers"]["pools"]
    resumed.load_state_dict(state)
    assert_equal(train(resumed, 457, 500), train(original, 457, 500))
    state["tiers"]["pools"][0]["serials"] = state["tiers"]["pools"][0]["serials"] + 500
    with pytest.raises(CheckpointError, match="early draws"):
        resumed.load_state_dict(state)


@forks_among_threads
def test_a_forked_child_can_sample_and_exit_while_its_parent_reads_ahead(tmp_path):
    script = """if True:
        import os, sys
        from tests.xploit.storage.test_hot_cold import filled
        replay = filled(100, 4000, 4100)
        replay.sample(8)
        child = os.fork()
        batches = [replay.sample(64) for _ in range(50)]
        assert all((batch.obs[:, 0] == batch.index).all() for batch in batches)
        sys.exit(child and os.wait()[1] > 0)
    """
    env = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=env, check=True, timeout=120)
    assert not files(tmp_path)
