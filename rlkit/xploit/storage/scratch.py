"""A private folder of immutable files, which is made on first need and cleans up after itself."""

import contextlib
import multiprocessing.util
import os
import shutil
import socket
import sys
import tempfile
import weakref
from pathlib import Path

from rlkit.common.errors import ConfigError, StorageError

_PREFIX = "rlkit-cold-"
_OWNER = "owner"  # a file that names the machine, and is locked for as long as the folder is in use


class Scratch:
    """A new folder inside `parent`, or inside the system's temporary one.

    It is removed by `close`, by garbage collection or at exit, and after a kill by the next
    Scratch with the same parent. Its methods raise OSError.
    """

    def __init__(self, parent: Path | None) -> None:
        self._parent = parent
        self._folder: Path | None = None
        self._cleanup: weakref.finalize | None = None
        for folder in Path(self.location).glob(f"{_PREFIX}*"):
            with contextlib.suppress(OSError):  # it is in use, someone else's, or already gone
                _remove_if_abandoned(folder)

    @property
    def location(self) -> str:
        return str(self._parent or tempfile.gettempdir())

    def check_open(self) -> None:
        if self._cleanup is not None and not self._cleanup.alive:
            raise StorageError(
                "This replay was closed, which removed its cold tier. Build it again, or load a "
                "checkpoint into it."
            )

    def path(self, name: str) -> Path:
        self.check_open()
        if self._folder is None:
            if self._parent is not None:
                self._parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=self._parent))
            self._cleanup = weakref.finalize(self, _remove, folder, _claim(folder), os.getpid())
            # A process that multiprocessing has forked ends without the usual exit functions.
            multiprocessing.util.Finalize(self, self._cleanup, exitpriority=0)
            self._folder = folder
        return self._folder / name

    def write(self, name: str, data: bytes) -> None:
        """Writes a whole file, or leaves none."""
        path = self.path(name)
        try:
            path.write_bytes(data)
        except BaseException:
            self.delete(name)
            raise

    def adopt(self, name: str, source: Path) -> None:
        """Takes a file of someone else's, by a hard link where the file system allows one."""
        try:
            os.link(source, self.path(name))
        except OSError:
            shutil.copyfile(source, self.path(name))

    def delete(self, name: str) -> None:
        with contextlib.suppress(OSError):  # it goes with the folder at the latest
            self.path(name).unlink()

    def close(self) -> None:
        if self._cleanup is not None:
            self._cleanup()


def check_directory(directory: str) -> Path:
    """`directory` as an absolute path, if files could be made there. It may not exist yet."""
    try:
        (path := Path(directory).expanduser().absolute()).exists()
    except (OSError, RuntimeError) as error:  # a name that is too long, or an unknown ~user
        raise ConfigError(f"directory={directory!r:.80} cannot be used: {error!s:.80}.") from None
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ConfigError(
            f"directory={directory!r} cannot hold the cold tier, as {nearest} is not a folder that "
            "can be written to. Give another, or leave it out to use a temporary one."
        )
    return path


def _lock(descriptor: int) -> None:
    """Takes a lock that the system lets go of however its holder ends, or raises OSError."""
    if sys.platform == "win32":
        raise OSError("there is no flock")
    import fcntl

    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _claim(folder: Path) -> int:
    """Marks a new folder as in use, until the descriptor that this returns is closed."""
    with contextlib.ExitStack() as undo:
        undo.callback(shutil.rmtree, folder, ignore_errors=True)
        descriptor = os.open(folder / _OWNER, os.O_RDWR | os.O_CREAT, 0o600)
        undo.callback(os.close, descriptor)
        try:
            _lock(descriptor)
        except OSError:  # without the name, the folder is never taken for abandoned
            pass
        else:
            os.write(descriptor, socket.gethostname().encode())
        undo.pop_all()
    return descriptor


def _remove_if_abandoned(folder: Path) -> None:
    """Another machine's locks may not show here, so only this one's folders are removed."""
    owner, name = folder / _OWNER, socket.gethostname().encode()
    if sys.platform == "win32" or folder.is_symlink() or folder.stat().st_uid != os.getuid():
        return
    if owner.is_file() and owner.read_bytes() == name:
        with owner.open("r+b") as file:
            _lock(file.fileno())
            for path in [*folder.glob("*.cold"), owner]:
                path.unlink()
            folder.rmdir()


def _remove(folder: Path, descriptor: int, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not take its parent's files
        shutil.rmtree(folder, ignore_errors=True)
    os.close(descriptor)
