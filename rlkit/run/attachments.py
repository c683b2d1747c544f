"""Immutable files that a checkpoint takes in whole, such as replay's cold segments."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from rlkit.run.disk import replacing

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
        return Attachment(source, source.stat().st_size, _remembered_sha256(source))

    @property
    def name(self) -> str:
        suffix = self.source.suffix
        return f"file-{self.sha256[:32]}{suffix if re.fullmatch(_SUFFIX, suffix) else ''}"

    def put_in(self, folder: Path) -> None:
        """Links the file into `folder`, or copies it where links cannot reach."""
        target = folder / self.name
        is_there = target.is_file() and not target.is_symlink()
        if is_there and (target.samefile(self.source) or _remembered_sha256(target) == self.sha256):
            return
        with replacing(target) as draft:
            try:
                os.link(self.source.resolve(), draft)
            except OSError:
                shutil.copyfile(self.source, draft)


def _remembered_sha256(path: Path) -> str:
    status = path.stat()
    return _sha256(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=2**16)
def _sha256(path: Path, _identity: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
