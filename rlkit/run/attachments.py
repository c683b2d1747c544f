"""Immutable files that a checkpoint takes in whole, such as replay's cold segments."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from rlkit.run.disk import replacing

_FEW = 32
_SUFFIX = r"\.[A-Za-z0-9]{1,16}"
ATTACHMENT = re.compile(rf"file-[0-9a-f]{{32}}({_SUFFIX})?")


@dataclass(frozen=True)
class Attachment:
    """A file that is named for its content, so that a checkpoint needs it only once."""

    source: Path
    size: int
    sha256: str

    @staticmethod
    def of(source: Path) -> "Attachment":
        return Attachment(source, source.stat().st_size, _DIGESTS.of(source))

    @property
    def name(self) -> str:
        suffix = self.source.suffix
        return f"file-{self.sha256[:32]}{suffix if re.fullmatch(_SUFFIX, suffix) else ''}"

    def put_in(self, folder: Path) -> None:
        """Links the file into `folder`, or copies it where links cannot reach."""
        target = folder / self.name
        is_there = target.is_file() and not target.is_symlink()
        if is_there and (target.samefile(self.source) or _DIGESTS.of(target) == self.sha256):
            return
        with replacing(target) as draft:
            try:
                os.link(self.source.resolve(), draft)
            except OSError:
                shutil.copyfile(self.source, draft)


class _Digests:
    """Hashes each file once. Files that are gone are forgotten, as a long run makes ever more."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[tuple[int, ...], str]] = {}
        self._most = _FEW

    def of(self, path: Path) -> str:
        status = path.stat()
        identity = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        if (known := self._known.get(path)) and known[0] == identity:
            return known[1]
        if len(self._known) >= self._most:
            self._known = {p: v for p, v in self._known.copy().items() if os.path.lexists(p)}
            self._most = 2 * len(self._known) + _FEW
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        self._known[path] = identity, digest
        return digest


_DIGESTS = _Digests()
