import json
import math
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from rlkit.common.errors import CheckpointError, ConfigError
from rlkit.run import read_metrics
from rlkit.run.checkpoint import read_checkpoint, read_header, write_checkpoint
from rlkit.run.folder import RunFolder, find_checkpoint

# Holds a run folder, with a forked child as an env worker would be, until stdin closes.
HOLDER = """
import os, sys
from rlkit.run.folder import RunFolder

with RunFolder.create(sys.argv[1]).writing({}, 0):
    if os.fork() == 0:
        print("held", flush=True)
        sys.stdin.read()
        os._exit(0)
    sys.stdin.read()
"""

LOG_UNTIL_FULL = """
import itertools, resource, sys
from rlkit import RlkitError
from rlkit.run.folder import RunFolder

folder = RunFolder.create(sys.argv[1])
with folder.writing({}, 0):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    try:
        for steps in itertools.count():
            folder.log({"steps": steps})
    except RlkitError as error:
        print(error)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run"


def train(folder, start, end, config=None):
    """Logs every step after `start`, and saves at `end`."""
    with folder.writing(config or {}, start):
        for steps in range(start + 1, end + 1):
            folder.log({"steps": steps})
        folder.save({"steps": end}, {"weights": np.full(2, end)})
    return folder


def reopen(path):
    return RunFolder.open(path, read_checkpoint(find_checkpoint(path)).id)


def logged(path):
    return [row["steps"] for row in read_metrics(path)]


def test_nothing_is_written_before_training(path):
    assert RunFolder.create(path).archive() is None
    assert not path.exists()
    assert not RunFolder.holds_run(path)


def test_a_run_leaves_config_metrics_and_a_checkpoint(path):
    train(train(RunFolder.create(path), 0, 2), 2, 3, {"hidden": (8, 8)})
    config = json.loads((path / "config.json").read_text())
    assert (config["format_version"], config["config"]) == (1, {"hidden": [8, 8]})
    assert logged(path) == [1, 2, 3]
    assert read_header(find_checkpoint(path)) == {"steps": 3}
    assert RunFolder.holds_run(path)


def test_an_unchanged_config_is_not_written_again(path):
    config = {"hidden": (8,), "clip": math.nan}
    folder = train(RunFolder.create(path), 0, 1, config)
    inode = (path / "config.json").stat().st_ino
    train(folder, 1, 2, config)
    assert (path / "config.json").stat().st_ino == inode


def test_another_run_is_not_overwritten(path):
    late = RunFolder.create(path)
    train(RunFolder.create(path), 0, 2)
    with pytest.raises(CheckpointError, match=r"holds another run.*resume"):
        RunFolder.create(path)
    with pytest.raises(CheckpointError, match="holds another run"):
        train(late, 0, 1)
    assert logged(path) == [1, 2]


@pytest.mark.parametrize("name", ["notes.txt", "config.json", "metrics.jsonl", "checkpoint"])
def test_unrelated_files_are_not_taken_for_a_run(tmp_path, name):
    (tmp_path / name).write_text("{}\n")
    with pytest.raises(CheckpointError, match=rf"other files \({name}\)"):
        RunFolder.create(tmp_path)
    with pytest.raises(CheckpointError, match="is a file"):
        RunFolder.create(tmp_path / name / "run")


def test_a_run_that_left_nothing_gives_way_and_cannot_come_back(path):
    first = RunFolder.create(path)
    with first.writing({}, 0):
        pass
    with pytest.raises(CheckpointError, match="has saved no checkpoint"):
        find_checkpoint(path)
    train(RunFolder.create(path), 0, 1)
    with pytest.raises(CheckpointError, match="Another run has taken over"):
        train(first, 0, 1)


def test_tagged_runs_get_folders_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {RunFolder.tagged("ppo-CartPole-v1").path for _ in range(3)}
    assert len(paths) == 3
    assert {path.parent for path in paths} == {tmp_path / "runs" / "ppo-CartPole-v1"}


@pytest.mark.parametrize("tag", ["", "..", "../up", "/root", "a/b", "a\n", "x" * 101, 3])
def test_a_tag_must_name_one_folder(tag):
    with pytest.raises(ConfigError, match="cannot name a folder"):
        RunFolder.tagged(tag)


def test_two_agents_cannot_write_at_once(path):
    first, second = train(RunFolder.create(path), 0, 1), reopen(path)
    with first.writing({}, 1), pytest.raises(CheckpointError, match="in use"):
        second.save({}, {})
    train(second, 1, 2)
    assert logged(path) == [1, 2]


def test_a_process_holds_the_folder_until_it_is_killed(path):
    command = [sys.executable, "-c", HOLDER, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(CheckpointError, match="another process"):
            train(RunFolder.create(path), 0, 1)
        holder.kill()
        holder.wait()
        train(RunFolder.create(path), 0, 1)
    assert logged(path) == [1]


def test_an_outdated_agent_cannot_undo_a_newer_checkpoint(path):
    outdated = train(RunFolder.create(path), 0, 1)
    train(reopen(path), 1, 3)
    with pytest.raises(CheckpointError, match="newer checkpoint"):
        train(outdated, 1, 2)
    assert logged(path) == [1, 2, 3]


def test_resuming_drops_the_rows_that_the_checkpoint_does_not_cover(path):
    train(RunFolder.create(path), 0, 2)
    with (path / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 3}\n{"steps": 4}\n{"ste')
    folder = reopen(path)
    assert logged(path) == [1, 2, 3, 4]  # opening, as `eval` does, changes nothing
    train(folder, 2, 3)
    assert logged(path) == [1, 2, 3]


def test_a_run_goes_on_after_it_is_moved_or_loses_its_config(path, tmp_path):
    train(RunFolder.create(path), 0, 1)
    moved = shutil.move(path, tmp_path / "moved")
    (moved / "config.json").unlink()
    train(reopen(moved), 1, 2)
    assert logged(moved) == [1, 2]
    assert (moved / "config.json").exists()


def test_a_run_from_a_newer_release_is_refused(path):
    train(RunFolder.create(path), 0, 1)
    (path / "config.json").write_text('{"format": "rlkit-run", "format_version": 2}')
    with pytest.raises(CheckpointError, match="newer format 2"):
        reopen(path)


def test_metrics_are_strict_json_and_readable_at_once(path):
    folder = RunFolder.create(path)
    with folder.writing({}, 0):
        assert read_metrics(path) == []
        folder.log({"steps": np.int64(4), "loss": np.float32("nan"), "all": [1.5, -math.inf]})
        assert read_metrics(path) == [{"steps": 4, "loss": None, "all": [1.5, None]}]
        with pytest.raises(CheckpointError, match="'steps'"):
            folder.log({"loss": 1})


def test_a_damaged_row_is_named_by_its_line(tmp_path):
    (tmp_path / "metrics.jsonl").write_text('{"steps": 1}\noops\n')
    with pytest.raises(CheckpointError, match="Line 2 of"):
        read_metrics(tmp_path)


def test_a_full_disk_leaves_only_whole_rows(path):
    done = subprocess.run([sys.executable, "-B", "-c", LOG_UNTIL_FULL, path], capture_output=True)
    assert b"disk is full" in done.stdout
    row = len('{"steps": 0}\n')
    assert logged(path) == list(range(100 // row))
    assert (path / "metrics.jsonl").stat().st_size == 100 // row * row


def test_dropping_stale_rows_needs_no_room_unless_other_lines_follow_them(path):
    train(RunFolder.create(path), 0, 2).log({"steps": 3})
    file = path / "metrics.jsonl"
    inode = file.stat().st_ino
    train(reopen(path), 2, 3).log({"steps": 4})
    assert (logged(path), file.stat().st_ino) == ([1, 2, 3, 4], inode)
    with file.open("a") as stream:
        stream.write('{"note": "mine"}\n')
    train(reopen(path), 3, 3)
    assert read_metrics(path)[2:] == [{"steps": 3}, {"note": "mine"}]


def test_archiving_keeps_each_earlier_run_whole(path):
    folder = RunFolder.create(path)
    for number in (1, 2):
        train(folder, 0, number, {"number": number})
        assert folder.archive() == path / "previous" / str(number)
        assert folder.archive() is None
    train(folder, 0, 3)
    assert logged(path) == [1, 2, 3]
    for number in (1, 2):
        earlier = path / "previous" / str(number)
        assert logged(earlier)[-1] == read_header(find_checkpoint(earlier))["steps"] == number
        assert json.loads((earlier / "config.json").read_text())["config"] == {"number": number}


def test_a_checkpoint_is_found_in_a_run_or_on_its_own(path, tmp_path):
    RunFolder.create(path).save({}, {})
    write_checkpoint(tmp_path / "bare", {}, {})
    assert find_checkpoint(path) == find_checkpoint(path / "checkpoint") == path / "checkpoint"
    assert find_checkpoint(os.fspath(tmp_path / "bare")) == tmp_path / "bare"
    assert not RunFolder.holds_run(tmp_path / "bare")
    with pytest.raises(CheckpointError, match=f"folder of runs.*{path}"):
        find_checkpoint(tmp_path)


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n"], ids=repr)
@pytest.mark.parametrize("tail", ["", "{end}", '{end}{{"steps": 4'], ids=["bare", "ended", "torn"])
def test_rows_are_read_and_resumed_whatever_ends_their_lines(path, end, tail):
    train(RunFolder.create(path), 0, 3)
    file = path / "metrics.jsonl"
    file.write_bytes((end.join(file.read_text().splitlines()) + tail.format(end=end)).encode())
    assert logged(path) == [1, 2, 3]
    train(reopen(path), 3, 5)
    assert logged(path) == [1, 2, 3, 4, 5]


def test_resuming_does_not_cut_the_file_that_metrics_link_to(path, tmp_path):
    train(RunFolder.create(path), 0, 1)
    (mine := tmp_path / "mine").write_text("no line end, like a torn row")
    (path / "metrics.jsonl").unlink()
    (path / "metrics.jsonl").symlink_to(mine)
    with pytest.raises(CheckpointError, match="symbolic link"):
        train(reopen(path), 1, 2)
    assert mine.read_text() == "no line end, like a torn row"


def test_neither_the_config_nor_the_error_holds_a_secret(path):
    folder, config = RunFolder.create(path), {"kwargs": {"api_key": "hunter2", "size": 3}}
    with folder.writing(config, 0):
        folder.save({}, {})
        folder.record_error(0, ValueError(f"It was made with {config}"))
    kept = json.loads((path / "config.json").read_text())["config"]
    assert kept == {"kwargs": {"api_key": "***", "size": 3}}
    assert "{'api_key': ***, 'size': 3}" in (path / "error.json").read_text()
