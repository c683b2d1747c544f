"""config.json: marks a folder as a run's, and tells people what is trained there."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from rlkit.run.disk import disk_errors
from rlkit.run.documents import from_document, heading, read_object, write_object
from rlkit.run.manifest import check_version

CONFIG = "config.json"
FORMAT, FORMAT_VERSION = "rlkit-run", 1


def write_config(folder: Path, run_id: str, config: Any) -> None:
    document = heading(FORMAT, FORMAT_VERSION) | {"run": run_id, "config": config}
    write_object(folder / CONFIG, document)


def read_config(folder: Path) -> Any:
    """Raises ValueError or KeyError if it is damaged."""
    document = read_object(folder / CONFIG)
    check_version(folder / CONFIG, document, FORMAT_VERSION)
    return from_document(document["config"])


def stored_config(folder: Path) -> dict[str, Any]:
    """The whole file, or nothing if it is missing, damaged or someone else's."""
    with suppress(ValueError):
        document = read_object(folder / CONFIG)
        if document.get("format") == FORMAT:
            check_version(folder / CONFIG, document, FORMAT_VERSION)
            return document
    return {}


def read_identity(folder: Path) -> tuple[str, dict[str, Any]]:
    """The id and the config of the run that is writing to `folder`. A reset gives a new id."""
    with disk_errors(f"read the run at {folder}"):
        stored = stored_config(folder)
    return stored["run"], stored["config"]
