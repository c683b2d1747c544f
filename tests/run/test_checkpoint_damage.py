"""A damaged or forged checkpoint gives an error that names the cause."""

import hashlib
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from rlkit.common.errors import CheckpointError
from rlkit.run.checkpoint import read_checkpoint, read_header, write_checkpoint

HEADER = {"agent": "ppo", "steps": 512}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "segment").write_bytes(b"cold rows")
    state = {"part": {"weights": np.arange(4.0), "cold": tmp_path / "segment"}}
    write_checkpoint(tmp_path / "saved", HEADER, state)
    return tmp_path / "saved"


def forge_manifest(path, **changes):
    """Edits the manifest and mends its checksum, as docs/checkpoints.md defines that."""
    manifest = {**json.loads((path / "manifest.json").read_text()), **changes}
    del manifest["checksum"]
    checksum = hashlib.sha256(json.dumps(manifest, separators=(",", ":")).encode()).hexdigest()
    (path / "manifest.json").write_text(json.dumps({**manifest, "checksum": checksum}))


def forge_part(path, outline="null", data=b"", **entries):
    header = json.dumps({"__metadata__": {"outline": f'{{"root":{outline}}}'}, **entries}).encode()
    content = len(header).to_bytes(8, "little") + header + data
    file = next(path.glob("*.safetensors"))
    file.write_bytes(content)
    sha256 = hashlib.sha256(content).hexdigest()
    forge_manifest(
        path, parts={"part": {"file": file.name, "size": len(content), "sha256": sha256}}
    )


@pytest.mark.parametrize("pattern", ["manifest.json", "*.safetensors", "file-*"])
def test_a_flipped_bit_in_any_byte_is_caught(path, pattern):
    file = next(path.glob(pattern))
    whole = file.read_bytes()
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << position % 8
        file.write_bytes(flipped)
        with pytest.raises(CheckpointError, match=r"damaged|newer|missing"):
            read_checkpoint(path)


@pytest.mark.parametrize("pattern", ["*.safetensors", "file-*"])
def test_a_truncated_or_missing_file_is_named(path, pattern):
    file = next(path.glob(pattern))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(CheckpointError, match=f"{file.name} is damaged: it is truncated"):
        read_checkpoint(path)
    file.unlink()
    with pytest.raises(CheckpointError, match=f"{file.name} is missing"):
        read_checkpoint(path)
    assert read_header(path) == HEADER


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "not valid JSON"),
        ("[]", "not a JSON object"),
        ('{"name": "web app"}', "not marked as rlkit's"),
        pytest.param("[" * 100_000, "nests", id="deep"),
        pytest.param(" " * (2**24 + 1), "larger than 16 MiB", id="large"),
    ],
)
def test_a_broken_manifest_is_refused_and_can_be_saved_over(path, text, why):
    (path / "manifest.json").write_text(text)
    with pytest.raises(CheckpointError, match=why):
        read_header(path)
    assert write_checkpoint(path, {}, {}) == read_checkpoint(path).id


def test_windows_line_endings_do_no_harm(path):
    manifest = path / "manifest.json"
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    assert read_checkpoint(path).header == HEADER


def test_a_newer_format_is_neither_read_nor_overwritten(path):
    forge_manifest(path, format_version=2, package_version="9.0")
    for action in (read_checkpoint, lambda path: write_checkpoint(path, {}, {})):
        with pytest.raises(CheckpointError, match=r"newer format 2, from rlkit 9\.0.*Upgrade"):
            action(path)


@pytest.mark.parametrize("name", ["model.pt", "model.zip", "model"])
def test_a_pickle_is_refused_unread(tmp_path, name, monkeypatch):
    (tmp_path / name).write_bytes(pickle.dumps({"weights": 1}))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda *_, **__: pytest.fail("it was opened"))
        with pytest.raises(CheckpointError, match="pickle"):
            read_checkpoint(tmp_path / name)


def test_a_wrong_path_says_what_is_there(path, tmp_path):
    with pytest.raises(CheckpointError, match="does not exist"):
        read_checkpoint(tmp_path / "absent")
    with pytest.raises(CheckpointError, match=r"no manifest\.json\. It holds saved, segment"):
        read_checkpoint(tmp_path)


@pytest.mark.parametrize("name", ["../segment", "{outside}/segment", "..\\segment", ""])
def test_a_name_cannot_leave_the_folder(path, name):
    sha256 = hashlib.sha256(b"cold rows").hexdigest()
    record = {"file": name.format(outside=path.parent), "size": 9, "sha256": sha256}
    forge_part(path, outline=json.dumps(record))
    with pytest.raises(CheckpointError, match="not a data file inside the folder"):
        read_checkpoint(path)
    forge_manifest(path, parts={"part": record})
    with pytest.raises(CheckpointError, match="not a data file inside the folder"):
        read_checkpoint(path)


def test_a_link_cannot_leave_the_folder(path):
    file = next(path.glob("file-*"))
    file.unlink()
    file.symlink_to(path.parent / "segment")
    with pytest.raises(CheckpointError, match="symbolic link"):
        read_checkpoint(path)


@pytest.mark.parametrize(
    ("shape", "end", "why"),
    [
        ([2**50], 2**50, "claims a size"),
        ([2**50], 8, "claims a size"),
        ([-8, -1], 8, "impossible shape"),
        ([1] * 100, 1, "impossible shape"),
        ([0, 2**62, 2**62], 0, "damaged"),
    ],
)
def test_an_absurd_size_allocates_nothing(path, shape, end, why):
    forge_part(path, data=bytes(8), x={"dtype": "U8", "shape": shape, "data_offsets": [0, end]})
    with pytest.raises(CheckpointError, match=why):
        read_checkpoint(path)


@pytest.mark.parametrize(
    ("outline", "why"),
    [
        pytest.param("[" * 100 + "]" * 100, "nests", id="deep"),
        pytest.param("[" * 100_000, "nests", id="deeper than the stack"),
        ('{"array": "x", "dtype": "|O", "shape": [1]}', "names the dtype"),
        ('{"array": "absent"}', "structure"),
        ('{"call": "print"}', "unknown kind"),
    ],
)
def test_a_forged_outline_is_refused(path, outline, why):
    forge_part(path, outline, bytes(8), x={"dtype": "U8", "shape": [8], "data_offsets": [0, 8]})
    with pytest.raises(CheckpointError, match=why):
        read_checkpoint(path)
