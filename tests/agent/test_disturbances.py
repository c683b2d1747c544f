"""Whole runs that are killed, run out of room, or are read while they save."""

import errno
import json
import multiprocessing
import os
import runpy
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest
import torch

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.agent.core import saving
from rlkit.common.errors import CheckpointError, NotStoredError, StorageError
from rlkit.common.transitions import Transitions
from rlkit.run import folder, read_metrics
from rlkit.run.resources import MEASURED
from rlkit.xploit.storage import HotColdReplay
from rlkit.xploit.storage.scratch import Scratch
from tests.rollout.support import Saving

BENCHMARKS = Path(__file__).parents[2] / "hub" / "benchmarks"
SMALL = {"num_envs": 2, "hidden": (8,), "batch_size": 8, "log_every": 8}
ENV = partial(Saving, 3)


def replaying(cls, hot=8, cold=16, **options):
    options |= {"learning_starts": 8, "train_every": 4} if cls is DQN else {"num_steps": 4}
    return cls(ENV, storage=HotColdReplay(hot, cold), **SMALL, **options)


@contextmanager
def no_room(owner, name, after=0):
    """That function fails as on a full disk, after so many calls."""
    function, calls = getattr(owner, name), []

    def refuse(*args):
        calls.append(args)
        if len(calls) > after:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return function(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, refuse)
        yield


def rows_of(agent):
    return [{k: v for k, v in r.items() if k not in MEASURED} for r in read_metrics(agent.run_dir)]


def can_mount(place):
    if not shutil.which("unshare"):
        return False
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    command = [*unshare, "mount", "-t", "tmpfs", "probe", place]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
@pytest.mark.parametrize("fault", ["cut", "full"])
def test_a_killed_run_and_one_on_a_full_disk_end_as_if_undisturbed(fault, tmp_path):
    if fault == "full" and not can_mount(tmp_path):
        pytest.skip("a tmpfs cannot be mounted")
    results = tmp_path / "results.jsonl"
    arguments = [fault, "--agents=dqn", "--moments=6", "--results", results]
    subprocess.run([sys.executable, BENCHMARKS / "kills.py", *arguments], check=True)
    found = json.loads(results.read_text())
    assert found["passed"] == 6
    assert found["in a save"] > 0


@pytest.mark.parametrize("cls", [DQN, PPO])
@pytest.mark.parametrize("write", [(Scratch, "write"), (folder, "append_row")])
def test_an_agent_goes_on_exactly_once_there_is_room_again(cls, write, tmp_path):
    whole, agent = (replaying(cls, run_dir=tmp_path / name) for name in ("whole", "cut"))
    whole.train(48)
    for after in 2, 0:
        with no_room(*write, after), pytest.raises(rlkit.RlkitError, match="No space"):
            agent.train(48 - agent.steps)
    agent.train(48 - agent.steps)
    torch.testing.assert_close(agent.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert rows_of(agent) == rows_of(whole)


def test_asynchronous_steps_that_the_disk_refused_are_saved_and_stored_once(tmp_path):
    with replaying(DQN, cold=100, scheduler="fifo", num_workers=1) as agent:
        with no_room(Scratch, "write", 1), pytest.raises(NotStoredError):
            agent.train(48)
        agent.save(tmp_path)
    with rlkit.load(tmp_path, ENV) as loaded:
        metrics = loaded.train(48 - loaded.steps)
    rows = Transitions.concatenate(list(loaded.storage.contents()))
    assert (len(rows), metrics["episodes"]) == (48, rows.truncated.sum())
    for env in range(2):
        seen = rows.obs[0][rows.env == env, 0].tolist()
        assert seen == [100 * (step // 3) + step % 3 for step in range(len(seen))]


def test_rows_that_went_in_partly_are_not_offered_again():
    agent = DQN(ENV, num_envs=8, storage=HotColdReplay(4, 16))
    with no_room(Scratch, "write"), pytest.raises(StorageError, match="5 of the 8 rows") as caught:
        agent.train(8)  # in pieces of 4 − 2 + 1 rows, of which the first needs no disk
    assert not isinstance(caught.value, NotStoredError)


def test_a_cold_tier_that_cannot_be_marked_as_in_use_is_not_made(tmp_path):
    scratch = Scratch(tmp_path)
    with no_room(os, "write"), pytest.raises(OSError, match="No space"):
        scratch.write("rows.cold", b"rows")
    assert not list(tmp_path.iterdir())  # after a kill, nobody would have dared to remove it
    scratch.write("rows.cold", b"rows")
    assert scratch.path("owner").read_bytes()


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_process_removes_its_own_cold_tier_and_not_its_parents(tmp_path):
    parents, childs = Scratch(tmp_path), Scratch(tmp_path)
    parents.write("rows.cold", b"rows")
    child = multiprocessing.get_context("fork").Process(target=childs.write, args=("a.cold", b""))
    child.start()
    child.join()
    assert child.exitcode == 0
    assert list(tmp_path.glob("*/*.cold")) == [parents.path("rows.cold")]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_tensorboard_on_a_full_disk_says_so_and_the_run_resumes(tmp_path):
    from tensorboard.summary.writer.record_writer import RecordWriter

    agent = replaying(DQN, run_dir=tmp_path, logger="tensorboard", save_every=16)
    with ExitStack() as disk:

        def fill(agent):
            if agent.steps == 24:
                disk.enter_context(no_room(RecordWriter, "write"))

        with pytest.raises(CheckpointError, match=r"tensorboard.*disk is full"):
            agent.train(48, callbacks=[fill])
    assert rlkit.load(tmp_path, ENV).steps == 16


def test_a_load_that_a_save_robs_of_cold_rows_takes_the_new_checkpoint(tmp_path, monkeypatch):
    live, restore = replaying(DQN, run_dir=tmp_path), saving.restore
    live.train(32)

    def overtaken(*args):
        monkeypatch.undo()
        live.train(32)
        restore(*args)

    monkeypatch.setattr(saving, "restore", overtaken)
    loaded = rlkit.load(tmp_path, ENV)
    assert loaded.steps == 64
    loaded.train(16)  # in the folder, as it has the latest checkpoint
    live._folder = None
    live.train(16)
    torch.testing.assert_close(loaded.state_dict(), live.state_dict(), rtol=0, atol=0)


def test_resuming_removes_what_killed_writes_left_anywhere_in_the_run(tmp_path):
    replaying(DQN, run_dir=tmp_path, logger="best", eval_every=1000, num_eval_episodes=1).train(8)
    left = [tmp_path / f".draft-{'0' * 16}", tmp_path / "best" / f"a-{'0' * 16}.part.safetensors"]
    for path in left:
        path.touch()
    rlkit.load(tmp_path, ENV).train(8)
    assert not any(path.exists() for path in left)
    assert rlkit.load(tmp_path / "best").steps == 0


def test_the_soaks_rule_passes_warming_up_and_spikes_but_no_steady_growth():
    soak = runpy.run_path(str(BENCHMARKS / "soak.py"))
    allowed, growing = soak["ALLOWED"], soak["growing"]
    flat = [
        {"full": at >= 10} | dict.fromkeys(allowed, min(at, 20) + 500 * (at % 7 == 0))
        for at in range(100)
    ]
    assert growing(flat) == []
    for name, most in allowed.items():
        leaky = [row | {name: row[name] + at * (most + 1) / 40} for at, row in enumerate(flat)]
        assert growing(leaky) == [name]
