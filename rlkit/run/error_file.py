"""error.json: what ended a run's latest `train` call, if an error did."""

from pathlib import Path
from typing import NamedTuple

from rlkit.common.errors import CheckpointError
from rlkit.common.options import Natural, check_value
from rlkit.common.version import __version__
from rlkit.run import disk
from rlkit.run.documents import read_object, render
from rlkit.run.manifest import check_version

ERROR = "error.json"
FORMAT, FORMAT_VERSION = "rlkit-error", 1
_LONGEST = 2_000  # characters of a message


class Failure(NamedTuple):
    steps: int
    kind: str  # the error's class
    message: str


def write_error(folder: Path, steps: int, error: Exception) -> None:
    message = str(error)[:_LONGEST].encode(errors="backslashreplace").decode()
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "package_version": __version__}
    document = head | Failure(steps, type(error).__name__, message)._asdict()
    with disk.replacing(folder / ERROR) as draft:
        draft.write_text(render(document) + "\n", encoding="utf-8")


def read_error(folder: Path) -> Failure | None:
    file = folder / ERROR
    if not file.exists():
        return None
    try:
        document = read_object(file)
        check_version(file, document, FORMAT_VERSION)
        kinds = {"steps": Natural, "kind": str, "message": str}
        return Failure(*(check_value(key, document.get(key), kind) for key, kind in kinds.items()))
    except (ValueError, OSError) as error:
        raise CheckpointError(f"{file} is damaged: {str(error).rstrip('.')}. Delete it.") from None
