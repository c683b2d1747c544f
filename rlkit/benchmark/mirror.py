"""Keeps a copy of a run's files on another machine, such that the copy can always be resumed."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from rlkit.run import disk
from rlkit.run.manifest import MANIFEST


@dataclass(frozen=True)
class Changes:
    """Files are named by their paths within a root."""

    written: dict[str, tuple[int, bytes]]  # how many bytes stay, and what follows them
    removed: list[str]

    def apply(self, root: Path) -> None:
        """In the order of a save: the data, the manifest that commits it, and then the sweep."""
        with disk.disk_errors(f"write to {root}"):
            for name in sorted(self.written, key=lambda name: Path(name).name == MANIFEST):
                path, (kept, data) = root / name, self.written[name]
                path.parent.mkdir(parents=True, exist_ok=True)
                if kept:
                    with path.open("r+b") as file:
                        file.seek(kept)
                        file.write(data)
                    disk.sync(path)
                else:
                    with disk.replacing(path) as draft:
                        draft.write_bytes(data)
                    disk.sync(path.parent)
            for name in sorted(self.removed, key=lambda name: Path(name).name != MANIFEST):
                (root / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class _Seen:
    stamp: tuple[int, int, int]
    size: int
    crc: int


class Watch:
    """Follows the files and folders in `root` that have these names."""

    def __init__(self, root: Path, names: Iterable[str]) -> None:
        self._root, self._tops = root, [root / name for name in names]
        self._seen: dict[str, _Seen] = {}

    def changes(self) -> Changes:
        """Since the last call. Saves wait meanwhile, so each checkpoint is whole."""
        before, self._seen, written = self._seen, {}, {}
        with disk.disk_errors(f"read {self._root}"), ExitStack() as locks:
            for path in list(self._files(locks)):
                name = path.relative_to(self._root).as_posix()
                with suppress(FileNotFoundError):
                    status, old = path.stat(), before.get(name)
                    stamp = status.st_ino, status.st_size, status.st_mtime_ns
                    if old and old.stamp == stamp:
                        self._seen[name] = old
                        continue
                    data = path.read_bytes()
                    self._seen[name] = _Seen(stamp, len(data), zlib.crc32(data))
                    kept = old.size if old and zlib.crc32(data[: old.size]) == old.crc else 0
                    written[name] = kept, data[kept:]
        return Changes(written, [name for name in before if name not in self._seen])

    def _files(self, locks: ExitStack) -> Iterator[Path]:
        for top in self._tops:
            paths = [top]
            for folder in [Path(found) for found, _, _ in os.walk(top)]:
                with suppress(FileNotFoundError):
                    locks.enter_context(disk.taking_turns(folder))
                    paths += folder.iterdir()
            for path in paths:
                if path.is_file() and path.name != ".lock" and not disk.DRAFT.fullmatch(path.name):
                    yield path
