"""Downloads a data set beside its folder, checks it, and only then moves it in."""

import http.client
import itertools
import os
import re
import shutil
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from rlkit.common.errors import DataError
from rlkit.common.version import __version__
from rlkit.language.tasks.data_sets import Archive, DataSet, File

#: Is told a file's name, its bytes so far, and its size if that is known.
Report = Callable[[str, int, int | None], None]

_TIMEOUT = 60.0  # seconds of silence
_MOST_BYTES = 2**31  # in a download or an unpacked archive: several times the largest set
_ESCAPES = re.compile(r"^/|(^|/)\.\.(/|$)|[\\:]")  # Windows has drives and backslashes


class Installed(NamedTuple):
    downloaded: bool  # false if the set was whole already
    earlier: Path | None = None  # where what was in its place has gone


def install(data_set: DataSet, root: Path, report: Report = lambda *_: None) -> Installed:
    """Makes root/<name> the whole set. Whatever was there is renamed, and never deleted."""
    name = data_set.name
    if data_set.flaw(root / name) is None:
        return Installed(False)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / f".{name}.lock", timeout=0):
            scratch = root / f".{name}.partial"
            shutil.rmtree(scratch, ignore_errors=True)  # left by a process that was killed
            try:
                return Installed(True, _move_in(_gather(data_set, scratch, report), root / name))
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except filelock.Timeout:
        raise DataError(f"Another process is downloading {name} to {root}. Wait for it.") from None
    except OSError as error:
        raise DataError(
            f"{name} could not be written to {root} ({error}). Make room, or choose another folder."
        ) from error


def _gather(data_set: DataSet, scratch: Path, report: Report) -> Path:
    folder = scratch / data_set.name
    folder.mkdir(parents=True)
    for source in data_set.sources:
        if isinstance(source, File):
            _download(source.url, folder / source.name, report)
        else:
            archive = scratch / f"{data_set.name}.zip"
            _download(source.url, archive, report)
            _unpack(archive, source, folder)
    if flaw := data_set.flaw(folder):
        urls = ", ".join(source.url for source in data_set.sources)
        raise DataError(
            f"What was downloaded is not the {data_set.name} data, and was discarded. {flaw} "
            f"Try again later, or get it with a browser from {urls}"
        )
    return folder


def _download(url: str, path: Path, report: Report) -> None:
    with path.open("wb") as file:
        for chunk, size in _chunks(url):
            file.write(chunk)
            report(path.name, file.tell(), size)


def _chunks(url: str) -> Iterator[tuple[bytes, int | None]]:
    """A generator, so that the disk's OSErrors are not taken for the network's."""
    request = urllib.request.Request(url, headers={"User-Agent": f"rlkit/{__version__}"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT) as reply:
            received, size = 0, reply.length
            while chunk := reply.read1(2**16):
                if (received := received + len(chunk)) > _MOST_BYTES:
                    raise _failed(url, f"it is over {_MOST_BYTES:,} bytes")
                yield chunk, size
    except (OSError, http.client.HTTPException) as error:
        raise _failed(url, error) from error
    if size is not None and received < size:
        raise _failed(url, f"it ended after {received:,} of {size:,} bytes")


def _failed(url: str, reason: object) -> DataError:
    return DataError(
        f"{url} could not be downloaded ({reason}). Check the connection, and try again."
    )


def _unpack(path: Path, source: Archive, folder: Path) -> None:
    """Writes only plain files, so a member that is a link cannot lead out of the folder."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise zipfile.BadZipFile(f"it holds over {_MOST_BYTES:,} bytes")
            for name in archive.namelist():
                if _ESCAPES.search(name):
                    raise zipfile.BadZipFile(f"{name!r} would lie outside its folder")
                if wanted := re.fullmatch(source.wanted, name):
                    target = folder / wanted[1]
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with archive.open(name) as member, target.open("wb") as file:
                        shutil.copyfileobj(member, file)
    # A RuntimeError is for encryption, or an unknown compression.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise DataError(
            f"{source.url} gave an archive that cannot be used ({error}). Try again later."
        ) from error


def _move_in(new: Path, folder: Path) -> Path | None:
    earlier = None
    if os.path.lexists(folder):
        names = (folder.with_name(f"{folder.name}.old-{number}") for number in itertools.count(1))
        earlier = folder.rename(next(name for name in names if not os.path.lexists(name)))
    new.rename(folder)
    return earlier
