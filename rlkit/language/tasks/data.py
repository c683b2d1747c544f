"""Where the tasks' data sets are."""

import os
from pathlib import Path

from rlkit.common.errors import DataError


def data_root(data_dir: str | os.PathLike[str] | None = None) -> Path:
    """`data_dir`, or else the folder that RLKIT_DATA names, or else ~/.cache/rlkit/data."""
    return Path(data_dir or os.environ.get("RLKIT_DATA") or "~/.cache/rlkit/data").expanduser()


def data_folder(name: str, data_dir: str | os.PathLike[str] | None = None) -> Path:
    """One data set's folder, which has to exist."""
    folder = data_root(data_dir) / name
    if not folder.is_dir():
        raise DataError(
            f"The {name} data is not in {folder}. Download it with `rlkit data {name}`, or set "
            f"RLKIT_DATA to the folder that holds {name}/."
        )
    return folder
