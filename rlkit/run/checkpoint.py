"""Checkpoints: a folder of immutable data files, and a manifest that commits them.

No pickle is written or read. docs/checkpoints.md describes the format.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

from rlkit.common.errors import CheckpointError
from rlkit.common.wording import few
from rlkit.run import disk
from rlkit.run.attachments import ATTACHMENT
from rlkit.run.disk import PathLike
from rlkit.run.documents import unsavable
from rlkit.run.manifest import MANIFEST, Manifest, damaged, read_manifest, saved_id
from rlkit.run.parts import Part, restore_part
from rlkit.run.tensorfile import read_tensors

_PART_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_PART_FILE = re.compile(rf"{_PART_NAME.pattern}-[0-9a-f]{{16}}\.part\.safetensors")
_READ_ATTEMPTS = 100


@dataclass(frozen=True)
class Checkpoint:
    """What was saved. Tensors are NumPy arrays, and files are paths inside `path`."""

    id: str
    path: Path
    header: dict[str, Any]
    state: dict[str, Any]


def write_checkpoint(path: PathLike, header: Mapping[str, Any], state: Mapping[str, Any]) -> str:
    """Saves a JSON `header` and the trees in `state`, and returns the save's unique id.

    However this ends, `path` holds the previous checkpoint or the new one, whole.
    """
    folder, save_id = disk.as_path(path), disk.new_id()
    with disk.disk_errors(f"save a checkpoint to {folder}"):
        parts = {_checked_name(name): Part(name, tree) for name, tree in state.items()}
        Manifest(save_id, dict(header), {}).to_bytes()  # a bad header fails before any write
        _check_target(folder)
        with _created(folder), disk.taking_turns(folder):
            _sweep_strays(folder, {a.name for part in parts.values() for a in part.attachments})
            before = set(disk.names_in(folder))
            try:
                in_use = _commit(folder, save_id, header, parts)
            except BaseException:
                if saved_id(folder) != save_id:  # Ctrl-C can come just after the commit
                    _sweep(folder, keep=before)
                raise
            _sweep(folder, keep=in_use)
    return save_id


def tidy_checkpoint(folder: Path) -> None:
    """Removes what a killed save has left, for a folder that may never be saved to again."""
    if folder.is_dir():
        with disk.disk_errors(f"tidy {folder}"), disk.taking_turns(folder):
            _sweep_strays(folder, set())


def read_checkpoint(path: PathLike) -> Checkpoint:
    """Reads and verifies everything. If a save lands meanwhile, it reads that one."""
    folder = disk.as_path(path)
    with disk.disk_errors(f"read the checkpoint at {folder}"):
        for _ in range(_READ_ATTEMPTS):
            manifest = read_manifest(folder)
            try:
                return Checkpoint(manifest.id, folder, manifest.header, _read(folder, manifest))
            except (CheckpointError, OSError):
                if saved_id(folder) == manifest.id:
                    raise
    raise CheckpointError(
        f"{folder} is saved more often than it can be read. Raise save_every, or stop the run."
    )


def read_header(path: PathLike) -> dict[str, Any]:
    """The header alone, which opens no data file."""
    folder = disk.as_path(path)
    with disk.disk_errors(f"read the checkpoint at {folder}"):
        return read_manifest(folder).header


def is_data_file(name: str) -> bool:
    """Whether a save gave this name. No other file is ever removed."""
    return any(pattern.fullmatch(name) for pattern in (_PART_FILE, ATTACHMENT, disk.DRAFT))


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not _PART_NAME.fullmatch(name):
        raise unsavable(
            f"the part {name!r}",
            "it names a file. Use up to 64 letters, digits, '_', '.' and '-', from a letter.",
        )
    return name


def _check_target(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise CheckpointError(
            f"Cannot save to {folder}: it is a file, and a checkpoint is a folder. "
            "Choose another path."
        )
    names = disk.names_in(folder)
    others = [name for name in names if not is_data_file(name)]
    is_damaged_one = MANIFEST in names and len(others) < len(names)
    if others and saved_id(folder) is None and not is_damaged_one:
        raise CheckpointError(
            f"Cannot save to {folder}: it is not a checkpoint, and holds {few(others)}. "
            "Choose a new or empty folder."
        )


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Makes `folder` and its parents, and takes them away again if the save fails."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in missing:
            disk.sync(path.parent)
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


def _commit(
    folder: Path, save_id: str, header: Mapping[str, Any], parts: Mapping[str, Part]
) -> set[str]:
    """Writes the data and then the manifest. Returns the names of the files that it needs."""
    records, in_use = {}, set()
    for name, part in parts.items():
        for attachment in part.attachments:
            attachment.put_in(folder)
            in_use.add(attachment.name)
        file = folder / f"{name}-{save_id}.part.safetensors"
        records[name] = {"file": file.name, "size": part.file.size, "sha256": part.file.write(file)}
        disk.sync(file)
        in_use.add(file.name)
    disk.sync(folder)
    with disk.replacing(folder / MANIFEST) as draft:
        draft.write_bytes(Manifest(save_id, dict(header), records).to_bytes())
    disk.sync(folder)
    return in_use


def _sweep_strays(folder: Path, wanted: set[str]) -> None:
    """Gives back the room that a killed save took. A damaged checkpoint is left as it is."""
    with suppress(CheckpointError, OSError, KeyError, TypeError):
        records = read_manifest(folder).parts.values() if (folder / MANIFEST).exists() else ()
        keep = wanted | {record["file"] for record in records}
        strays = [n for n in disk.names_in(folder) if n not in keep and is_data_file(n)]
        if not all(map(ATTACHMENT.fullmatch, strays)):
            for record in records:
                with _blaming(folder), _open(folder, record) as file:
                    outline = file.read(min(int.from_bytes(file.read(8), "little"), record["size"]))
                keep.update(name[0] for name in ATTACHMENT.finditer(outline.decode("latin-1")))
            _sweep(folder, keep)


def _sweep(folder: Path, keep: set[str]) -> None:
    for name in disk.names_in(folder):
        if name not in keep and is_data_file(name):
            with suppress(OSError):  # the next save tries again
                (folder / name).unlink()


def _read(folder: Path, manifest: Manifest) -> dict[str, Any]:
    def find_file(record: Mapping[str, Any]) -> Path:
        with _open(folder, record) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != record["sha256"]:
                raise damaged(folder / record["file"], "its checksum does not match")
        return folder / record["file"]

    state = {}
    with ExitStack() as stack:
        # Opening them all first keeps them readable if a save removes them.
        with _blaming(folder / MANIFEST):
            files = [stack.enter_context(_open(folder, r)) for r in manifest.parts.values()]
        for (name, record), file in zip(manifest.parts.items(), files, strict=True):
            with _blaming(folder / record["file"]):
                arrays, metadata = read_tensors(file, record["size"], record["sha256"])
                state[name] = restore_part(arrays, metadata, find_file)
    return state


def _open(folder: Path, record: Mapping[str, Any]) -> BufferedReader:
    """Opens a data file, once it is known to be inside `folder` and of the recorded size."""
    name, expected = record["file"], record["size"]
    if not is_data_file(name):
        raise ValueError(f"it names {name!r:.80}, which is not a data file inside the folder")
    path = folder / name
    disk.refuse_link(path, "checkpoint")
    if not path.is_file():
        raise CheckpointError(f"{path} is missing. Copy the checkpoint's whole folder.")
    if (size := path.stat().st_size) != expected:
        fault = "truncated" if size < expected else "too long"
        raise damaged(path, f"it is {fault}, with {size:,} bytes in place of {expected:,}")
    return path.open("rb")


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Reports what goes wrong in interpreting a file as damage to it."""
    try:
        yield
    except ValueError as error:
        raise damaged(path, str(error)) from None
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise damaged(path, f"its structure is wrong ({error!r:.120})") from None
    except MemoryError:
        raise CheckpointError(
            f"{path} does not fit in memory. Load it on a larger machine."
        ) from None


def read_part(checkpoint: Path, record: Mapping[str, Any]) -> Any:
    """One part without attachments, so that the weights and the replay stay unread.

    Raises FileNotFoundError if a later save has removed it.
    """
    with _blaming(checkpoint):
        if is_data_file(record["file"]):
            (checkpoint / record["file"]).lstat()
        with _open(checkpoint, record) as file:
            tensors = read_tensors(file, record["size"], record["sha256"])
        return restore_part(*tensors, lambda _: checkpoint)
