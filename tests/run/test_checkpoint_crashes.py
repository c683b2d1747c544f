"""Kills, full disks and races: the folder always holds one whole checkpoint."""

import hashlib
import itertools
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from rlkit.run import attachments, checkpoint
from rlkit.run.checkpoint import read_checkpoint, write_checkpoint
from rlkit.run.disk import names_in

# Saves version 1, and sends itself SIGKILL just before its nth operation on the file system.
KILLED_SAVE = """
import os, signal, sys
from pathlib import Path
import numpy as np
from rlkit.run.checkpoint import write_checkpoint

path, left = Path(sys.argv[1]), int(sys.argv[2])

def count_down(event, args):
    global left
    if event in ("os.link", "os.rename", "os.remove") or event == "open" and args[1] in ("x", "w"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count_down)
state = {"a": np.full(9, 1), "b": np.full(9, 1), "cold": path.parent / "segment1"}
write_checkpoint(path, {"version": 1}, state)
"""

LARGE_SAVE = """
import sys
import numpy as np
from rlkit import RlkitError
from rlkit.run.checkpoint import write_checkpoint

try:
    write_checkpoint(sys.argv[1], {}, {"small": np.ones(9), "large": np.ones(10**6)})
except RlkitError as error:
    print(error)
"""


def save(path, version):
    segment = path.parent / f"segment{version}"
    if not segment.exists():
        segment.write_text(str(version))
    state = {"a": np.full(9, version), "b": np.full(9, version), "cold": segment}
    return write_checkpoint(path, {"version": version}, state)


def version_at(path):
    """The version that is saved, after checking that all the arrays are from it."""
    found = read_checkpoint(path)
    assert {*found.state["a"], *found.state["b"]} == {found.header["version"]}
    return found.header["version"]


def run_killed_save(path, operation):
    (path.parent / "segment1").write_text("1")
    return subprocess.run([sys.executable, "-c", KILLED_SAVE, path, str(operation)]).returncode


def save_on_a_full_disk(path):
    return subprocess.run(
        [sys.executable, "-B", "-c", LARGE_SAVE, path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
        capture_output=True,
        text=True,
        check=True,
    ).stdout


def test_a_kill_before_any_operation_leaves_a_whole_checkpoint(tmp_path):
    path, survivors = tmp_path / "saved", []
    for operation in itertools.count(1):
        save(path, 0)
        assert len(names_in(path)) == 5  # a manifest, three parts and a segment: no litter
        if (status := run_killed_save(path, operation)) == 0:
            break
        assert status == -signal.SIGKILL
        survivors.append(version_at(path))
    assert survivors == sorted(survivors)
    assert set(survivors) == {0, 1}


def test_a_killed_first_save_does_not_block_the_next(tmp_path):
    path = tmp_path / "saved"
    assert run_killed_save(path, 4) == -signal.SIGKILL
    assert names_in(path)
    save(path, 2)
    assert (version_at(path), len(names_in(path))) == (2, 5)


def test_a_full_disk_leaves_the_previous_checkpoint(tmp_path):
    path = tmp_path / "saved"
    save(path, 0)
    before = set(names_in(path))
    assert "disk is full" in save_on_a_full_disk(path)
    assert (version_at(path), set(names_in(path))) == (0, before)


def test_what_a_killed_save_left_is_removed_before_the_next_needs_room(tmp_path):
    path = tmp_path / "saved"
    save(path, 0)
    before = set(names_in(path))
    assert run_killed_save(path, 5) == -signal.SIGKILL  # after two parts, a link and its rename
    assert sum(name.startswith("file-") for name in names_in(path)) == 2
    assert "disk is full" in save_on_a_full_disk(path)
    assert (version_at(path), set(names_in(path))) == (0, before)


def test_the_digests_of_files_that_are_gone_are_forgotten(tmp_path):
    digests, kept = attachments._Digests(), tmp_path / "kept"
    kept.write_text("kept")
    digests.of(kept)
    for number in range(4 * attachments._FEW):
        (file := tmp_path / str(number)).write_text(str(number))
        assert digests.of(file) == hashlib.sha256(file.read_bytes()).hexdigest()
        file.unlink()
    assert kept in digests._known
    assert len(digests._known) <= attachments._FEW + 2


def test_a_failed_first_save_leaves_nothing(tmp_path):
    assert "disk is full" in save_on_a_full_disk(tmp_path / "new" / "saved")
    assert names_in(tmp_path) == []


def test_ctrl_c_just_after_the_commit_keeps_the_new_checkpoint(tmp_path, monkeypatch):
    path, replace = tmp_path / "saved", Path.replace
    save(path, 0)

    def interrupted(draft, target):
        replace(draft, target)
        if target.name == "manifest.json":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(path, 1)
    assert version_at(path) == 1


@pytest.mark.parametrize("stage", ["read_manifest", "read_tensors"])
def test_a_reader_overtaken_by_a_save_reads_the_new_one(tmp_path, monkeypatch, stage):
    path, original = tmp_path / "saved", getattr(checkpoint, stage)
    save(path, 0)

    def overtaken(*args):
        monkeypatch.undo()
        result = original(*args)
        save(path, 1)
        return result

    monkeypatch.setattr(checkpoint, stage, overtaken)
    assert version_at(path) == 1


def test_writers_to_one_folder_take_turns(tmp_path):
    path = tmp_path / "saved"
    save(path, 0)
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda version: save(path, version), range(1, 25)))
    assert read_checkpoint(path).id == ids[version_at(path) - 1]
    assert len(names_in(path)) == 5
