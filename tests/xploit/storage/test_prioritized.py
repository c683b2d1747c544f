"""PrioritizedReplay's probabilities, weights and updates."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy.stats import chisquare

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import StorageError
from rlkit.common.module import Clock, Context
from rlkit.common.schedules import Linear
from rlkit.xploit.storage import PrioritizedReplay
from tests.xploit.storage.replays import CHOICE, NUMBER, counting, make, per_row

pytestmark = pytest.mark.usefixtures("backend")


def with_priorities(priorities, **options):
    replay = make("prioritized", len(priorities), **{"alpha": 1, "beta": 1} | options)
    replay.store(counting(0, len(priorities)))
    replay.update(np.arange(len(priorities)), priorities)
    return replay


def weights(replay):
    batch = replay.sample(500)
    return pytest.approx(per_row(batch, batch.weight))


def test_one_and_three_are_drawn_a_quarter_and_three_quarters_of_the_time():
    replay = with_priorities([1, 3])
    assert chisquare(np.bincount(replay.sample(8000).index), [2000, 6000]).pvalue > 0.001
    assert weights(replay) == {0: 1, 1: 1 / 3}
    assert replay.metrics()["effective_sample_size"] == pytest.approx(1 / (0.25**2 + 0.75**2))


def test_draws_and_weights_follow_alpha_and_beta():
    priorities = np.random.default_rng(0).uniform(0.1, 10, 100)
    batch = with_priorities(priorities, alpha=0.6, beta=0.4).sample(50_000)
    p = priorities**0.6 / (priorities**0.6).sum()
    assert chisquare(np.bincount(batch.index), 50_000 * p).pvalue > 0.001
    assert_allclose(batch.weight, (p.min() / p[batch.index]) ** 0.4, rtol=1e-6)


def test_weights_are_normalised_over_the_buffer_and_not_the_batch():
    assert with_priorities([1e-4, 10]).sample(1).weight.item() == pytest.approx(1e-5)


def test_zero_priorities_are_floored():
    assert weights(with_priorities([0, 0])) == {0: 1, 1: 1}
    assert weights(with_priorities([0, 1], eps=0.25)) == {0: 1, 1: 0.25}


def test_a_row_named_twice_takes_its_last_priority():
    replay = with_priorities([1, 1])
    replay.update([1, 1, 1], [5, 9, 2])
    assert weights(replay) == {0: 1, 1: 1 / 2}


def test_a_new_row_has_the_highest_priority_and_ignores_its_slots_old_index():
    replay = with_priorities([4, 2])
    replay.store(counting(2, 3))
    replay.update([0], [0.001])
    assert weights(replay) == {1: 1, 2: 2 / 4}


@pytest.mark.parametrize(
    ("index", "priority", "message"),
    [
        ([0, 1], [9, np.nan], "Priority 1 is nan"),
        ([0, 1], [np.inf, 9], "Priority 0 is inf"),
        ([0, 1], [9, -1], "not negative"),
        ([0, 1, 0, 1, 0], [9, 9, 9], "names 5 rows"),
        ([0, 2], [9, 9], "no row 2"),
        ([0, -1], [9, 9], "no row -1"),
        ([0.5], [9], "integers"),
        ([0], ["high"], "one number for each row"),
        ([0, [1]], [9, 9], "not an array"),
    ],
)
def test_a_refused_update_changes_nothing(index, priority, message):
    replay = with_priorities([1, 3])
    before = replay.state_dict()
    with pytest.raises(StorageError, match=message):
        replay.update(index, priority)
    assert_equal(replay.state_dict(), before)


@pytest.mark.parametrize(
    "priority",
    [
        torch.tensor([2.0, 1.0], requires_grad=True),
        torch.tensor([[2.0], [1.0]], dtype=torch.bfloat16),
        np.broadcast_to(np.array([1, 2], np.int32)[::-1], 2),
    ],
    ids=["gradient", "bfloat16 column", "read-only strided int32"],
)
def test_priorities_may_come_in_any_array(priority):
    replay = with_priorities([1, 1])
    replay.update(np.arange(2, dtype=np.int32), priority)
    replay.update([], [])
    assert weights(replay) == {0: 1 / 2, 1: 1}


def test_rescoring_takes_the_errors_and_never_computes_plans():
    replay = with_priorities([1, 1])
    batch = replay.sample(50)
    replay.rescore(batch.index.numpy(), 1 + 3 * batch.obs[:, 0], pytest.fail)
    assert weights(replay) == {0: 1, 1: 1 / 4}


def test_beta_follows_the_rows_added_or_else_the_agents_clock():
    assert weights(with_priorities([1, 4], beta=Linear(0, 1, steps=4))) == {0: 1, 1: 4**-0.5}
    context = Context(Codec(NUMBER), ActionCodec(CHOICE), clock=Clock(steps=3))
    replay = PrioritizedReplay(beta=Linear(0, 1, steps=4)).bind(context)
    assert replay.metrics()["beta"] == 0.75
