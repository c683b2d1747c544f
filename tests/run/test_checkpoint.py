"""What a checkpoint gives back, and what it refuses to save."""

import errno
import hashlib
import json
import math
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import rlkit
from rlkit.common.errors import CheckpointError
from rlkit.run.checkpoint import read_checkpoint, read_header, write_checkpoint


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


@pytest.fixture
def segment(tmp_path):
    (tmp_path / "segment.zst").write_bytes(b"cold rows")
    return tmp_path / "segment.zst"


def round_trip(path, tree):
    write_checkpoint(path, {}, {"part": tree})
    return read_checkpoint(path).state["part"]


def files(folder):
    return {item.name: item.read_bytes() for item in folder.iterdir()}


def assert_same(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, dict):
        assert_same(list(found.items()), list(wanted.items()))
    elif isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        assert found.tobytes() == wanted.tobytes()
    else:
        assert repr(found) == repr(wanted)


ARRAYS = hnp.arrays(
    hnp.scalar_dtypes() | hnp.byte_string_dtypes() | hnp.unicode_string_dtypes(),
    hnp.array_shapes(min_dims=0, min_side=0, max_side=3),
)
KEYS = st.text(max_size=3) | st.sampled_from(["dict", "array", "file", "$float", "a.b", "a", "b"])
TREES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | ARRAYS
    | ARRAYS.map(np.transpose),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(TREES)
def test_any_tree_comes_back_the_same(path, tree):
    assert_same(round_trip(path, tree), tree)


def test_a_generator_goes_on_with_the_same_draws(path):
    original, restored = np.random.default_rng(3), np.random.default_rng(4)
    restored.bit_generator.state = round_trip(path, original.bit_generator.state)
    assert restored.random() == original.random()


def test_numpy_scalars_keep_their_types(path):
    tree = [np.float32(0.1), np.float64("nan"), np.uint64(2**64 - 1), np.True_, np.complex64(1j)]
    assert_same(round_trip(path, tree), tree)


def test_views_and_aliases_come_back_writable_and_apart(path):
    base = np.arange(24.0).reshape(4, 6)
    tree = [base, base, base[::-1, ::2], np.broadcast_to(base[0], (3, 6))]
    found = round_trip(path, tree)
    assert_same(found, tree)
    for number, array in enumerate(found):
        array[:] = number
    assert [array.max() for array in found] == [0, 1, 2, 3]


def test_keys_that_spell_the_same_place_stay_apart(path):
    tree = {"a.b": np.zeros(1), "a": {"b": np.ones(1)}}
    assert_same(round_trip(path, tree), tree)


def test_tensors_come_back_as_arrays(path):
    weight = torch.arange(6.0).reshape(2, 3).requires_grad_()
    found = round_trip(path, [weight.T, torch.tensor(7), torch.tensor([True])])
    assert_same(found, [weight.detach().numpy().T, np.array(7), np.array([True])])


def test_every_bfloat16_comes_back_as_the_float32_of_its_value(path):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16)
    tree = [every, every[::3], every[5]]
    assert_same(round_trip(path, tree), [tensor.float().numpy() for tensor in tree])


def test_the_safetensors_package_reads_the_data(path):
    tensors = {"odd": torch.ones(3, dtype=torch.uint8), "half": torch.ones(2, 2).bfloat16()}
    write_checkpoint(path, {}, {"networks": tensors})
    loaded = safetensors.torch.load_file(next(path.glob("*.safetensors")))
    torch.testing.assert_close(loaded, {f"networks.{k}": v for k, v in tensors.items()})


@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, ::2]], ids=["contiguous", "strided"])
def test_a_large_array_is_never_copied_whole(path, view):
    array = np.arange(2**23, dtype=np.float64).reshape(2, -1)[view]
    tracemalloc.start()
    try:
        write_checkpoint(path, {}, {"replay": array})
        saving = tracemalloc.get_traced_memory()[1]
        found = read_checkpoint(path).state["replay"]
        loading = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert saving < array.nbytes / 2
    assert loading < array.nbytes * 1.1
    assert np.array_equal(found, array)


def test_the_header_sits_at_the_top_of_a_small_strict_manifest(path):
    header = {"agent": "ppo", "options": {"lr": np.float32(0.5), "hidden": (8,), "clip": math.inf}}
    save_id = write_checkpoint(path, header, {"part": [np.zeros(1)] * 1000})
    text = (path / "manifest.json").read_text()
    manifest = json.loads(text, parse_constant=pytest.fail)
    assert len(text) < 1000
    assert (manifest["agent"], manifest["id"], manifest["format_version"]) == ("ppo", save_id, 1)
    assert manifest["package_version"] == rlkit.__version__
    wanted = {"agent": "ppo", "options": {"lr": 0.5, "hidden": [8], "clip": math.inf}}
    assert read_header(path) == read_checkpoint(path).header == wanted


def test_a_save_replaces_its_own_files_and_no_others(path):
    first = write_checkpoint(path, {}, {"old": 1})
    for name in ("policy.onnx", "model.safetensors"):
        (path / name).write_text("mine")
    second = write_checkpoint(path, {}, {"new": 2})
    assert first != second == read_checkpoint(path).id
    assert set(files(path)) == {
        "manifest.json",
        f"new-{second}.part.safetensors",
        "policy.onnx",
        "model.safetensors",
    }


def test_a_file_is_linked_in_and_outlives_its_source(path, segment):
    inside = round_trip(path, segment)
    assert inside.parent == path
    assert inside.samefile(segment)
    segment.unlink()
    assert round_trip(path, inside).read_bytes() == b"cold rows"
    round_trip(path, None)
    assert not inside.exists()


def test_a_file_on_another_disk_is_copied_once(path, segment, monkeypatch):
    def no_link(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(os, "link", no_link)
    inode = round_trip(path, segment).stat().st_ino
    assert round_trip(path, segment).stat().st_ino == inode != segment.stat().st_ino


def test_a_file_is_hashed_once_however_often_it_is_saved(path, segment, monkeypatch):
    hashed, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *a: hashed.append(a) or file_digest(*a))
    for _ in range(3):
        write_checkpoint(path, {}, {"cold": [segment]})
    assert len(hashed) == 1


def test_a_new_file_under_an_old_name_is_saved_anew(path, segment):
    round_trip(path, segment)
    segment.unlink()
    segment.write_bytes(b"warm rows")
    assert round_trip(path, segment).read_bytes() == b"warm rows"


def cyclic():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (lambda: 0, "function"),
        ({1, 2}, "set"),
        ({3: "x"}, "key 3"),
        (np.array([None]), "dtype is object"),
        (np.zeros(1, [("x", "f4")]), "dtype"),
        (np.ma.array([1]), "MaskedArray"),
        (torch.eye(2).to_sparse(), "dense"),
        (cyclic(), "holds itself"),
        pytest.param(1 << 20_000, "bits", id="huge"),
    ],
)
def test_what_cannot_be_saved_is_named_before_the_disk_changes(path, value, why):
    write_checkpoint(path, {}, {"good": 1})
    before = files(path)
    with pytest.raises(CheckpointError, match=rf"storage\.rows\[1\].*{why}"):
        write_checkpoint(path, {}, {"good": 2, "storage": {"rows": [0, value]}})
    assert files(path) == before


@pytest.mark.parametrize(
    ("header", "state", "message"),
    [
        ({"options": {"f": print}}, {}, r"header\.options\.f"),
        ({"checksum": 1}, {}, "'checksum'"),
        ({"x": {"$float": 1}}, {}, "reserved"),
        ({}, {"../up": 1}, "names a file"),
    ],
)
def test_a_refused_first_save_makes_no_folder(path, header, state, message):
    with pytest.raises(CheckpointError, match=message):
        write_checkpoint(path, header, state)
    assert not path.exists()


def test_a_path_to_nothing_is_refused(path, tmp_path):
    with pytest.raises(CheckpointError, match=r"cold\[0\]: there is no file"):
        write_checkpoint(path, {}, {"cold": [tmp_path / "gone"]})


@pytest.mark.parametrize("name", ["thesis.tex", "manifest.json", "model.safetensors"])
def test_a_folder_of_other_things_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(CheckpointError, match=f"not a checkpoint, and holds {name}"):
        write_checkpoint(tmp_path, {}, {})
    assert files(tmp_path) == {name: b"{}"}


def test_a_file_is_not_overwritten(segment):
    with pytest.raises(CheckpointError, match="is a file"):
        write_checkpoint(segment, {}, {})
    with pytest.raises(CheckpointError, match="Not a directory"):
        write_checkpoint(segment / "below", {}, {})
    assert segment.read_bytes() == b"cold rows"


def test_checkpoints_need_no_torch():
    code = "import sys, rlkit.run.folder; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
