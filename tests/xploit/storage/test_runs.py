"""What agents read besides batches: extras, draws, runs and observations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import CheckpointError, ConfigError, StorageError
from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.xploit.storage import HotColdReplay
from tests.xploit.storage.replays import (
    CHOICE,
    NUMBER,
    counting,
    every_kind,
    everything,
    make,
    unbuilt,
)
from tests.xploit.storage.test_replay_model import ACTION, OBS, stream

pytestmark = pytest.mark.usefixtures("backend")
EXTRAS = {"sample": (np.dtype(np.float32), (2,)), "version": (np.dtype(np.int64), ())}


def keeping_extras(kind, capacity):
    context = Context(Codec(OBS), ActionCodec(ACTION), extras=EXTRAS)
    return unbuilt(kind, capacity, frame_stack=3).bind(context)


def history(count, masked=True):
    rng = np.random.default_rng(0)
    source = stream(rng, masked)
    log = Transitions.concatenate([next(source) for _ in range(count)])
    extras = {"sample": rng.random((count, 2), np.float32), "version": np.arange(count)}
    return replace(log, extras=extras)


def episodes(log, start):
    """The episodes among the rows from `start` on, as lists of row numbers."""
    found, open_ones = [], {}
    for i in range(start, len(log)):
        episode = open_ones.get(log.env[i])
        last = episode and log[episode[-1]]
        if (
            not episode
            or last.terminated
            or last.truncated
            or log.first[i]
            or not all(map(np.array_equal, last.next_obs, log[i].obs))
        ):
            found.append(episode := [])
        episode.append(i)
        open_ones[log.env[i]] = episode
    return found


@every_kind
@pytest.mark.parametrize(("before", "after"), [(0, 0), (2, 0), (1, 3), (99, 99)])
def test_a_run_is_the_rows_around_an_index_within_its_episode(kind, before, after):
    replay, log = keeping_extras(kind, 90), history(130)
    replay.store(log)
    index = np.random.default_rng(1).integers(40, 130, 200)
    episode_of = {i: episode for episode in episodes(log, 40) for i in episode}
    places = [(episode_of[i], episode_of[i].index(i)) for i in index]
    wanted = [episode[max(at - before, 0) : at + after + 1] for episode, at in places]

    runs = replay.runs(index, before, after)
    assert_equal(runs.rows.state_dict(), log[np.concatenate(wanted)].state_dict())
    earlier = np.array([run.index(i) for run, i in zip(wanted, index, strict=True)])
    assert_array_equal(runs.before, earlier, strict=True)
    assert_array_equal(runs.after, [len(run) - 1 for run in wanted] - earlier, strict=True)
    assert_equal(replay.observations(index), log[index].obs)


@every_kind
def test_no_index_gives_no_rows(kind):
    replay = make(kind, 6)
    replay.store(counting(0, 9))
    assert len(replay.runs(np.zeros(0, np.int64), 2, 2).rows) == 0
    assert replay.observations(np.zeros(0, np.int64))[0].shape == (0, 1)


@every_kind
def test_rows_that_are_not_held_and_negative_lengths_are_refused(kind):
    replay = make(kind, 6)
    replay.store(counting(0, 9))
    for serial in (2, 9):
        with pytest.raises(StorageError, match=f"no row {serial}"):
            replay.runs(np.array([serial]), 0, 0)
        with pytest.raises(StorageError, match=f"no row {serial}"):
            replay.observations(np.array([serial]))
    with pytest.raises(ConfigError, match="before"):
        replay.runs(np.array([5]), -1, 0)


@every_kind
def test_draw_gives_the_rows_and_weights_that_sample_would(kind):
    drawing, sampling = make(kind, 30), make(kind, 30)
    for replay in (drawing, sampling):
        replay.store(counting(0, 40))
        replay.rescore(np.arange(20, 30), np.arange(10.0), lambda index: np.eye(10))
    (index, weight), batch = drawing.draw(50), sampling.sample(50)
    assert_array_equal(index, batch.index.numpy(), strict=True)
    assert_array_equal(weight, batch.weight.numpy(), strict=True)


@every_kind
@pytest.mark.parametrize("masked", [False, True])
def test_needed_extras_survive_a_checkpoint_and_others_are_dropped(kind, masked):
    original, resumed, log = keeping_extras(kind, 30), keeping_extras(kind, 30), history(40, masked)
    original.store(replace(log, extras=log.extras | {"value": np.zeros(40)}))
    resumed.load_state_dict(original.state_dict())
    assert_equal(everything(resumed).state_dict(), log[10:].state_dict())
    batch = resumed.sample(8)
    assert_array_equal(batch.action, log.action[0][batch.index])
    with pytest.raises(CheckpointError, match="extras"):
        make(kind, 30, OBS, ACTION).load_state_dict(original.state_dict())


@every_kind
@pytest.mark.parametrize("extras", [{}, {"sample": np.zeros((40, 3))}])
def test_rows_without_a_needed_extra_are_refused(kind, extras):
    replay = keeping_extras(kind, 30)
    with pytest.raises(StorageError, match="needs each row's 'sample'"):
        replay.store(replace(history(40), extras=extras))
    assert len(replay) == 0


@pytest.mark.parametrize(
    ("given", "fresh_rows", "hot"), [(None, None, 1_000_000), (None, 64, 64), (10, 64, 10)]
)
def test_the_hot_tier_defaults_to_the_agents_fresh_rows(given, fresh_rows, hot):
    context = Context(Codec(NUMBER), ActionCodec(CHOICE), fresh_rows=fresh_rows)
    assert HotColdReplay(given).bind(context).hot_capacity == hot
