"""The paths that users give, and writing to them all at once or not at all."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from rlkit.common.errors import ExportError

PathLike: TypeAlias = str | os.PathLike[str]
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise ExportError(f"{path!r} is not a path. Give a file name, such as 'policy.onnx'.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on "~nobody")


def sidecar_of(engine: Path) -> Path:
    """The JSON file that describes an engine."""
    return engine.with_name(f"{engine.name}.json")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a path of the same name in a scratch folder on the same disk.

    If the enclosed code succeeds, every file that it left there moves next to `path`.
    """
    try:
        _refuse_folder(path)
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=nearest) as scratch:
            yield Path(scratch, path.name)
            _move_into(path.parent, sorted(Path(scratch).iterdir()))
    except OSError as error:
        advice = (
            "Free some space, or use another disk."
            if error.errno in _FULL
            else "Check the path and its permissions."
        )
        raise ExportError(f"Cannot write {path}: {error.strerror or error}. {advice}") from error


def _move_into(folder: Path, drafts: list[Path]) -> None:
    for draft in drafts:  # what can fail comes before the first file is replaced
        _refuse_folder(folder / draft.name)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
    folder.mkdir(parents=True, exist_ok=True)
    for draft in drafts:
        draft.replace(folder / draft.name)


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise ExportError(f"Cannot write {path}: a folder has that name. Choose another.")
