"""Saving and loading replays."""

import copy
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_equal

from rlkit.common.errors import CheckpointError
from tests.xploit.storage.replays import arrays, counting, every_kind, held, learn, make, rows

pytestmark = pytest.mark.usefixtures("backend")
STACK = spaces.Box(0, 255, (2, 16), np.uint8)


def stacked(kind, **options):
    return make(kind, 12, STACK, **{"frame_stack": 2, "n_step": 3} | options)


def run(replay, start, stop):
    """Stores, samples and rescores as an agent would, and returns every batch."""
    batches = []
    for t in range(start, stop):
        obs = np.broadcast_to(np.array([[[t], [t + 1]]], np.uint8), (1, 2, 16))
        replay.store(rows(obs, obs + 1, reward=t))
        batch = replay.sample(4)
        learn(replay, batch.index.numpy(), batch.reward / 7)
        batches.append(arrays(batch, replay))
    return batches


def saved(state, folder):
    """`state` after a trip through a checkpoint, which takes only JSON, arrays and files."""
    if isinstance(state, dict):
        return {key: saved(value, folder) for key, value in state.items()}
    if isinstance(state, list):
        return [saved(value, folder) for value in state]
    if isinstance(state, Path):
        return Path(shutil.copy(state, folder))
    if isinstance(state, np.ndarray):
        assert state.dtype.kind in "biuf"
        return np.frombuffer(state.tobytes(), state.dtype).reshape(state.shape)  # read-only
    return json.loads(json.dumps(state))


@every_kind
@pytest.mark.parametrize("pause", [0, 3, 19])
def test_resuming_is_exact_and_outlives_the_checkpoint(kind, pause, tmp_path):
    original, resumed = stacked(kind), stacked(kind)
    run(original, 0, pause)
    run(resumed, 100, 120)
    resumed.load_state_dict(saved(original.state_dict(), tmp_path))
    shutil.rmtree(tmp_path)
    assert_equal(run(resumed, pause, 40), run(original, pause, 40))


@every_kind
def test_a_state_is_a_copy_of_only_the_filled_part(kind):
    replay = make(kind, 300_000)
    replay.store(counting(0, 5))
    state = replay.state_dict()
    before = copy.deepcopy(state)
    replay.store(counting(5, 9))
    assert_equal(state, before)
    assert state["ring"]["records"].shape == (5, 4 + 8 + 4)


def test_a_state_keeps_its_stacks_where_the_env_is_not_known():
    original, resumed = stacked("hot_cold"), stacked("hot_cold", frame_stack=None)
    run(original, 0, 9)
    resumed.load_state_dict(original.state_dict())
    assert_equal(run(resumed, 9, 15), run(original, 9, 15))


def test_segments_are_copied_where_they_cannot_be_linked(monkeypatch):
    def refuse(*paths):
        raise OSError("Invalid cross-device link")

    original, resumed = make("hot_cold", 12), make("hot_cold", 12)
    original.store(counting(0, 12))
    monkeypatch.setattr(os, "link", refuse)
    resumed.load_state_dict(original.state_dict())
    original.close()
    assert held(resumed) == list(range(12))


def overwrite(path, at, data):
    whole = bytearray(path.read_bytes())
    whole[at : at + len(data)] = data
    path.write_bytes(whole)


def put(state, path, value):
    *parents, last = path
    for key in parents:
        if isinstance(state[key], np.ndarray):
            state[key] = state[key].copy()
        state = state[key]
    state[last] = value


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda s: put(s, ["ring", "links", "previous", 3], 12), "outside the rows"),
        (lambda s: put(s, ["ring", "links", "previous", 3], -1), "outside the rows"),
        (lambda s: put(s, ["ring", "links", "previous", 3], 2), "different episodes"),
        (lambda s: put(s, ["ring", "links", "terminated", 2], 1), "different episodes"),
        (lambda s: put(s, ["ring", "links", "reward", 3], np.nan), "not finite"),
        (lambda s: put(s, ["ring", "records", 0], 255), "frame that is not there"),
        (lambda s: put(s, ["ring", "records"], s["ring"]["records"][1:]), "records is"),
        (lambda s: put(s, ["ring", "pools"], []), "frame pools"),
        (lambda s: put(s, ["ring", "tail_serials", 0], 99), "last row"),
        (lambda s: put(s, ["ring", "tail_serials", 0], 15), "last row"),
        (lambda s: put(s, ["ring", "added"], -1), "number of rows"),
        (lambda s: put(s, ["ring", "held"], 21), "number of rows"),
        (lambda s: put(s, ["tiers", "hot_masses"], np.ones(5)), "tiers do not fit"),
        (lambda s: put(s, ["depths"], [3]), "stacks of"),
        (lambda s: put(s, ["format"], 1), "format 1"),
        (lambda s: (s.clear(), s.update(format=9)), r"newer format 9.*Upgrade rlkit-core\.$"),
        (lambda s: put(s, ["capacity"], 13), "capacity 13"),
        (lambda s: put(s, ["columns", 0], "int8[2, 16]"), "int8"),
        (lambda s: put(s, ["tiers", "hot_masses", 0], np.nan), "priority"),
        (lambda s: put(s, ["surprise", "variance"], -1), "statistics"),
        (lambda s: put(s, ["rng"], {}), "cannot load"),
        (lambda s: s.pop("ring"), "'ring' is missing"),
        (lambda s: s["segments"].pop(), "have no file"),
        (lambda s: s["segments"].reverse(), "does not hold"),
        (lambda s: s["segments"][0].unlink(), "cannot be brought"),
        (lambda s: s["segments"][0].write_bytes(b"\x80\x04pickle"), "not a cold segment"),
        (lambda s: overwrite(s["segments"][0], 8, b"\x09"), r"format 9.*Upgrade rlkit-core\.$"),
        (lambda s: overwrite(s["segments"][0], 90, b"wrong"), "is damaged"),
    ],
)
def test_a_bad_state_is_refused_and_the_replay_goes_on_as_it_was(harm, message, tmp_path):
    source, replay, untouched = (stacked("hot_cold") for _ in range(3))
    run(source, 0, 20)
    assert_equal(run(replay, 50, 56), run(untouched, 50, 56))
    state = saved(source.state_dict(), tmp_path)
    harm(state)
    with pytest.raises(CheckpointError, match=message):
        replay.load_state_dict(state)
    assert_equal(run(replay, 56, 58), run(untouched, 56, 58))
