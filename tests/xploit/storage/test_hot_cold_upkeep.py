"""HotColdReplay over time: ageing, the sweep, repeated saves, and what a killed process leaves."""

import errno
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from rlkit.common.errors import StorageError
from rlkit.common.module import Clock
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint
from rlkit.xploit.storage import HotColdReplay
from tests.xploit.storage.replays import CHOICE, counting, everything, held, learn, rows
from tests.xploit.storage.test_hot_cold import files, filled, masses


def sizes(replay):
    metrics = replay.metrics()
    return metrics["hot_size"], metrics["cold_size"]


def test_rows_turn_cold_at_their_age_and_are_dropped_only_when_cold_is_full(backend, tmp_path):
    replay = filled(40, 10, 0, max_age=3, n_step=2, gamma=1, directory=tmp_path)
    for count in range(2, 100, 2):
        replay.store(counting(count - 2, count))
        replay.update([count - 1], [1.0])  # the rows of the last two rounds are under 3 updates old
        assert sizes(replay) == (min(count, 4), np.clip(count - 4, 0, 10))
        assert held(replay) == list(range(count))[-14:]
        assert bool(files(tmp_path)) == (count - 4 >= 10)
        batch = replay.sample(16)
        assert_array_equal(batch.next_obs[:, 0], np.minimum(batch.index.numpy() + 2, count))
    assert len(files(tmp_path)) <= 2


def test_age_is_counted_in_the_agents_updates_and_may_empty_the_hot_tier(backend):
    clock = Clock()
    replay = HotColdReplay(8, 20, max_age=10, hot_fraction=1)
    replay.bind(replace(filled(2, 2, 0).context, clock=clock)).store(counting(0, 6))
    for clock.updates, expected in ((9, (6, 0)), (10, (0, 6))):
        learn(replay, np.array([5]))
        assert sizes(replay) == expected
    assert set(replay.draw(100)[0]) == set(range(6))
    replay.store(counting(6, 18))  # overflow still demotes
    assert (sizes(replay), held(replay)) == ((8, 10), list(range(18)))


def test_aged_frames_come_back_from_disk_and_survive_a_resume(backend):
    frames = np.random.default_rng(0).integers(9, size=(64, 16), dtype=np.uint8)
    stacks = np.stack([frames[t : t + 2] for t in range(61)])
    replay = HotColdReplay(12, 100, max_age=2, frame_stack=2)
    replay.build(spaces.Box(0, 9, (2, 16), np.uint8), CHOICE)
    for t in range(60):
        replay.store(rows(stacks[t : t + 1], stacks[t + 1 : t + 2]))
        replay.update([t], [0.0])
        if t % 7 == 0:
            replay.load_state_dict(replay.state_dict())
        assert_array_equal(everything(replay).obs[0], stacks[: t + 1])
    assert replay.runs(np.array([30]), 99, 99).before.tolist() == [30]


def test_the_reference_values_are_a_preset():
    config = HotColdReplay.reference(floor=0.1, cold_capacity=5).config
    wanted = {"hot_capacity": 10**6, "cold_capacity": 5, "max_age": 1000, "floor": 0.1}
    assert {name: config[name] for name in wanted} == wanted
    assert HotColdReplay().max_age is None


def test_the_sweep_rescores_every_row_at_a_bounded_rate_and_leaves_the_statistics(backend):
    swept, plain = (filled(20, 20, 40, sweep=sweep, alpha=0, clip=99) for sweep in (0.5, 0))
    index, asked = np.array([18, 22]), []

    def plans(other):
        asked.extend([] if other is None else [other])
        return 20 + np.cbrt(np.c_[index if other is None else other] - 20.0)

    for _ in range(40):  # 0.5 × 2 rows each
        swept.rescore(index, np.zeros(2), plans)
    assert [len(other) for other in asked] == [8] * 5
    assert sorted(np.concatenate(asked)) == list(range(40))
    for _ in range(40):
        plain.rescore(index, np.zeros(2), plans)
    assert len(asked) == 5
    assert_equal(swept.state_dict()["surprise"], plain.state_dict()["surprise"])
    # The learned rows all score the same, so any row that is farther from 20 is at the clip.
    assert_allclose(np.log(masses(swept))[[0, 20, 39]], [99, -99, 99])
    assert_allclose(masses(plain), 1, rtol=1e-6)


@pytest.fixture
def small_segments(monkeypatch):
    """Ten rows of `counting` to a segment, so that a hot tier of 100 counts as large."""
    monkeypatch.setattr("rlkit.xploit.storage.cold_tier.MAX_ROWS", 10)


@pytest.mark.usefixtures("backend", "small_segments")
def test_a_save_writes_only_new_rows_and_never_copies_a_large_hot_tier(tmp_path):
    def save():
        state = replay.state_dict()
        write_checkpoint(tmp_path, {}, {"storage": state})
        return len(state["ring"]["records"]), {p: p.stat().st_ino for p in files(tmp_path)}

    replay, unsaved = filled(100, 500, 153), filled(100, 500, 187)
    copied, before = save()
    assert (copied, len(before)) == (3, 15)
    replay.store(counting(153, 187))
    copied, after = save()
    assert (copied, len(after)) == (7, 18)
    assert before.items() <= after.items()
    assert replay.metrics() == unsaved.metrics()

    replay.close()
    replay.load_state_dict(read_checkpoint(tmp_path).state["storage"])
    for each in (replay, unsaved):
        each.store(counting(187, 700))
    assert_equal(everything(replay).state_dict(), everything(unsaved).state_dict())
    assert replay.runs(np.array([150]), 999, 999).before.tolist() == [50]


@pytest.mark.usefixtures("small_segments")
def test_a_disk_that_fills_during_a_save_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch):
    replay = filled(100, 500, 153)
    write_checkpoint(tmp_path, {}, {"storage": replay.state_dict()})
    replay.store(counting(153, 190))

    def refuse(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", refuse)
        with pytest.raises(StorageError, match=r"No space left.*last checkpoint"):
            write_checkpoint(tmp_path, {}, {"storage": replay.state_dict()})
    assert held(replay) == list(range(190))
    replay.load_state_dict(read_checkpoint(tmp_path).state["storage"])
    assert held(replay) == list(range(153))


def test_a_killed_process_is_cleaned_up_after_but_no_other_folder_is_touched(tmp_path):
    script = """if True:
        import sys
        from pathlib import Path
        from rlkit.xploit.storage.scratch import Scratch
        scratches = [Scratch(Path(sys.argv[1])) for _ in range(3)]
        for scratch in scratches:
            scratch.write("rows.cold", b"data")
            print(scratch.path("rows.cold").parent, flush=True)
        input()
    """
    ours = filled(4, 4, 8, directory=tmp_path)
    (tmp_path / "rlkit-cold-mine").mkdir()
    (tmp_path / "rlkit-cold-mine" / "keep.cold").touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as child:
        dead, remote, used = (Path(child.stdout.readline().strip()) for _ in range(3))
        before = set(tmp_path.rglob("*"))
        filled(4, 4, 0, directory=tmp_path)
        assert set(tmp_path.rglob("*")) == before
        child.kill()
    (remote / "owner").write_text("another machine")
    (used / "notes.txt").touch()
    filled(4, 4, 0, directory=tmp_path)
    gone = {dead} | {folder / name for folder in (dead, used) for name in ("owner", "rows.cold")}
    assert set(tmp_path.rglob("*")) == before - gone | {used / "notes.txt"}
    assert held(ours) == list(range(8))
