"""Reads the JSON of a data set, with errors that name the file and the row."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from rlkit.common.errors import DataError

T = TypeVar("T")


@contextmanager
def reading(path: Path, row: str = "") -> Iterator[None]:
    """Turns what goes wrong with a file, or with one of its rows, into a DataError."""
    try:
        yield
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else str(error)
        where = f"{path}, {row}" if row else path
        raise DataError(
            f"Cannot use {where}: {reason}. Correct it, or download it again with `rlkit data`."
        ) from error


def read_json(path: Path, kind: type[T]) -> T:
    with reading(path):
        return expect(json.loads(path.read_bytes()), kind, "the file")


def expect(value: Any, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must hold a {kind.__name__}, but has {value!r:.60}")
    return value


def field(record: Any, key: str, kind: type[T]) -> T:
    if key not in expect(record, dict, "a record"):
        raise ValueError(f"{key!r} is missing")
    return expect(record[key], kind, repr(key))
