"""A report's folder, in which only what an earlier report wrote is replaced or removed."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from rlkit.common.errors import CheckpointError
from rlkit.common.version import __version__
from rlkit.common.wording import few
from rlkit.run import disk
from rlkit.run.documents import read_object, render
from rlkit.run.manifest import check_version

LEDGER, FORMAT_VERSION = ".rlkit-report.json", 1


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """A kill at any point leaves whole files, all of which the next report knows for its own."""
    with disk.disk_errors(f"write a report to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        with disk.taking_turns(folder):
            new = {name: [_digest(data)] for name, data in files.items()}
            old = _read_ledger(folder)
            both = {name: sorted({*old.get(name, ()), *new.get(name, ())}) for name in old | new}
            present = [path for path in sorted(folder.iterdir()) if path.name in both]
            if foreign := [path.name for path in present if not _is_one_of(path, both[path.name])]:
                raise CheckpointError(
                    f"{folder} holds {few(foreign)}, which no report wrote, or which changed "
                    "since. Nothing was written. Rename what you want to keep and remove the "
                    "rest, or choose another folder."
                )
            _write_ledger(folder, both)
            for name, data in files.items():
                with disk.replacing(folder / name) as draft:
                    draft.write_bytes(data)
            for path in present:
                if path.name not in files:
                    path.unlink()
            _write_ledger(folder, new)


def _digest(data: bytes) -> str:
    """Blind to line endings, which git may change."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()


def _is_one_of(path: Path, digests: list[str]) -> bool:
    return path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) in digests


def _read_ledger(folder: Path) -> dict[str, list[str]]:
    path = folder / LEDGER
    if not path.exists():
        return {}
    try:
        document = read_object(path)
        check_version(path, document, FORMAT_VERSION)
        files = document.get("files")
        if not isinstance(files, dict) or not all(
            isinstance(digests, list) and all(isinstance(digest, str) for digest in digests)
            for digests in files.values()
        ):
            raise ValueError("it has no list of files")
    except ValueError as error:
        raise CheckpointError(
            f"{path} is damaged: {error}. Remove it and the old report, or choose another folder."
        ) from None
    return files


def _write_ledger(folder: Path, files: dict[str, list[str]]) -> None:
    document = {"format_version": FORMAT_VERSION, "package_version": __version__, "files": files}
    with disk.replacing(folder / LEDGER) as draft:
        draft.write_text(render(document) + "\n", encoding="utf-8")
