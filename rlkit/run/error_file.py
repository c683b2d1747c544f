"""error.json: what ended a run's latest `train` call, if an error did."""

from pathlib import Path
from typing import NamedTuple

from rlkit.common.errors import CheckpointError
from rlkit.common.options import Natural, check_value
from rlkit.common.secrecy import without_secrets
from rlkit.run.documents import heading, read_object, write_object
from rlkit.run.manifest import check_version

ERROR = "error.json"
FORMAT, FORMAT_VERSION = "rlkit-error", 1
_LONGEST = 2_000  # characters of a message


class Failure(NamedTuple):
    steps: int
    kind: str  # the error's class
    message: str


def write_error(folder: Path, steps: int, error: Exception) -> None:
    message = without_secrets(str(error))[:_LONGEST].encode(errors="backslashreplace").decode()
    failure = Failure(steps, type(error).__name__, message)
    write_object(folder / ERROR, heading(FORMAT, FORMAT_VERSION) | failure._asdict())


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
