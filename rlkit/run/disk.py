"""Writes that survive a kill or a power cut, and errors from the disk in rlkit's terms."""

import errno
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from rlkit.common.errors import CheckpointError, RlkitError

PathLike: TypeAlias = str | os.PathLike[str]
DRAFT = re.compile(r"\.draft-[0-9a-f]{16}")
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_path(path: PathLike) -> Path:
    """An absolute path, so that it holds if the working directory changes."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise CheckpointError(f"{path!r} is not a path. Give the name of a folder.")
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's raises on "~nobody")


def new_id() -> str:
    """Sixteen hex digits that owe nothing to any seed."""
    return secrets.token_hex(8)


@contextmanager
def disk_errors(action: str) -> Iterator[None]:
    """Turns an OSError into a CheckpointError that starts "Cannot <action>"."""
    try:
        yield
    except RlkitError:
        raise
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        advice = (
            "The disk is full or a quota is reached: free some space, or use another disk."
            if error.errno in _FULL
            else "Check the path and its permissions."
        )
        raise CheckpointError(
            f"Cannot {action}: {error.strerror or error}{where}. {advice}"
        ) from error


def names_in(folder: Path) -> list[str]:
    """What a folder holds, apart from what file systems and file managers put there."""
    if not folder.is_dir():
        return []
    return sorted(item.name for item in folder.iterdir() if item.name not in _CLUTTER)


def refuse_link(path: Path, within: str) -> None:
    """A run or a checkpoint may be a stranger's."""
    if path.is_symlink():
        raise CheckpointError(
            f"{path} is a symbolic link, which could lead outside the {within}. "
            "Put the file itself there (cp -L)."
        )


def sync(path: Path) -> None:
    """Waits until a file's bytes, or a folder's names, are on the disk."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts have no fsync
            raise
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields the name for a draft, which takes the place of `path` only once it is whole."""
    draft = path.with_name(f".draft-{new_id()}")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """Waits for other writers of `folder`, where a folder can be locked. It leaves no file."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child would keep it past the close
        os.close(descriptor)
