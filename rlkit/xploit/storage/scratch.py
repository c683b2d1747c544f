"""A private folder of immutable files, which is made on first need and cleans up after itself."""

import contextlib
import os
import shutil
import tempfile
import weakref
from pathlib import Path

from rlkit.common.errors import ConfigError, StorageError

_MOST_OPEN = 128  # files; well under the usual limits on a process


class Scratch:
    """A new folder inside `parent`, or inside the system's temporary one.

    It is removed by `close`, by garbage collection or at exit. Its methods raise OSError.
    """

    def __init__(self, parent: Path | None) -> None:
        self._parent = parent
        self._folder: Path | None = None
        self._open: dict[str, int] = {}  # descriptors, the oldest first
        self._cleanup: weakref.finalize | None = None

    @property
    def location(self) -> str:
        return str(self._parent or tempfile.gettempdir())

    def path(self, name: str) -> Path:
        if self._folder is None:
            if self._parent is not None:
                self._parent.mkdir(parents=True, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(prefix="rlkit-cold-", dir=self._parent))
            self._cleanup = weakref.finalize(self, _remove, self._folder, self._open, os.getpid())
        elif self._cleanup is not None and not self._cleanup.alive:
            raise StorageError(
                "This replay was closed, which removed its cold tier. Build it again, or load a "
                "checkpoint into it."
            )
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

    def read(self, name: str, start: int, stop: int) -> bytes:
        descriptor = self._open.get(name)
        if descriptor is None:
            if len(self._open) >= _MOST_OPEN:
                os.close(self._open.pop(next(iter(self._open))))
            descriptor = self._open[name] = os.open(self.path(name), os.O_RDONLY)
        return os.pread(descriptor, stop - start, start)

    def delete(self, name: str) -> None:
        if name in self._open:
            os.close(self._open.pop(name))
        with contextlib.suppress(OSError):  # it goes with the folder at the latest
            self.path(name).unlink()

    def close(self) -> None:
        if self._cleanup is not None:
            self._cleanup()


def check_directory(directory: str) -> Path:
    """`directory` as an absolute path, if files could be made there. It may not exist yet."""
    path = Path(directory).expanduser().absolute()
    nearest = next(folder for folder in (path, *path.parents) if os.path.lexists(folder))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ConfigError(
            f"directory={directory!r} cannot hold the cold tier, as {nearest} is not a folder that "
            "can be written to. Give another, or leave it out to use a temporary one."
        )
    return path


def _remove(folder: Path, descriptors: dict[str, int], owner: int) -> None:
    while descriptors:
        os.close(descriptors.popitem()[1])
    if os.getpid() == owner:  # a forked child must not take its parent's files
        shutil.rmtree(folder, ignore_errors=True)
