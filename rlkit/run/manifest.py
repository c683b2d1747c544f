"""manifest.json: the file that names a checkpoint's data, and whose replacement commits a save."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlkit.common.errors import CheckpointError, NewerFormatError
from rlkit.common.version import __version__
from rlkit.common.wording import few
from rlkit.run.disk import names_in
from rlkit.run.documents import (
    MAX_BYTES,
    from_document,
    heading,
    read_object,
    render,
    to_document,
    unsavable,
)

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
EXPORTED = (".onnx", ".engine")  # the suffixes of a policy that is no checkpoint
_FORMAT = "rlkit-checkpoint"
_OWN_KEYS = ("format", "format_version", "package_version", "id", "parts", "checksum")
_PICKLED = (".pt", ".pth", ".pkl", ".pickle", ".zip", ".ckpt", ".npz", ".joblib")


@dataclass(frozen=True)
class Manifest:
    id: str
    header: dict[str, Any]
    parts: dict[str, Any]  # name: {"file", "size", "sha256"}

    def to_bytes(self) -> bytes:
        """The file's content. Raises CheckpointError if the header cannot be saved."""
        header = to_document(self.header, "header")
        if taken := [key for key in _OWN_KEYS if key in header]:
            raise unsavable("header", f"the manifest itself uses the key {taken[0]!r}. Rename it.")
        document = heading(_FORMAT, FORMAT_VERSION) | {"id": self.id, **header, "parts": self.parts}
        data = (render({**document, "checksum": _checksum(document)}) + "\n").encode()
        if len(data) > MAX_BYTES:
            raise unsavable("header", f"it is over {MAX_BYTES >> 20} MiB. Put data in the state.")
        return data


def read_manifest(folder: Path) -> Manifest:
    """The checked manifest of the checkpoint at `folder`."""
    path = folder / MANIFEST
    if not path.exists():
        raise CheckpointError(_why_not_a_checkpoint(folder))
    try:
        document = read_object(path)
        if document.get("format") != _FORMAT:
            raise ValueError("it is not marked as rlkit's")
        check_version(path, document, FORMAT_VERSION)
        header = from_document({k: v for k, v in document.items() if k not in _OWN_KEYS})
        if document.pop("checksum", None) != _checksum(document):
            raise ValueError("its checksum does not match, as happens if it is edited")
        if not isinstance(document.get("id"), str) or not isinstance(document.get("parts"), dict):
            raise ValueError("it lacks its id or its list of parts")
    except (ValueError, RecursionError) as error:
        raise damaged(path, str(error)) from None
    return Manifest(document["id"], header, document["parts"])


def saved_id(folder: Path) -> str | None:
    """The id of the checkpoint at `folder`, or None if there is none that could be loaded."""
    try:
        return read_manifest(folder).id
    except NewerFormatError:
        raise
    except CheckpointError:
        return None


def check_version(path: Path, document: Mapping[str, Any], known: int) -> None:
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise ValueError("it has no format version")
    if version > known:
        raise NewerFormatError(
            f"{path} has the newer format {version}, from rlkit "
            f"{document.get('package_version')!s:.40}. This is rlkit {__version__}, which "
            f"knows formats up to {known}. Upgrade rlkit-core."
        )


def damaged(path: Path, why: str) -> CheckpointError:
    return CheckpointError(f"{path} is damaged: {why}. Restore the checkpoint from a copy.")


def _checksum(document: Mapping[str, Any]) -> str:
    """Covers the content and not the layout, so a change of line endings does no harm."""
    return hashlib.sha256(json.dumps(document, separators=(",", ":")).encode()).hexdigest()


def _why_not_a_checkpoint(path: Path) -> str:
    wanted = "Give a run folder, or a folder that `save` wrote."
    if not path.exists():
        return f"There is no checkpoint at {path}: it does not exist. {wanted}"
    if path.is_dir():
        held = f"It holds {few(names)}" if (names := names_in(path)) else "It is empty"
        return f"There is no checkpoint at {path}: it has no {MANIFEST}. {held}. {wanted}"
    if path.suffix.lower() in EXPORTED:
        return f"{path} is an exported policy, not a checkpoint. Open it with rlkit.deploy.load."
    if path.suffix.lower() in _PICKLED:
        return (
            f"{path} is a file, of a kind that may hold a pickle. Loading a pickle can run code, "
            f"so it was not read. {wanted}"
        )
    return f"{path} is a file, but a checkpoint is a folder, and never a pickle. {wanted}"
