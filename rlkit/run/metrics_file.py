"""metrics.jsonl: one JSON object a line, each with the step count at which it was logged."""

import json
import math
import numbers
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlkit.common.errors import CheckpointError
from rlkit.run import disk
from rlkit.run.documents import check_node, parse_object, unsavable
from rlkit.run.run_config import CONFIG

METRICS = "metrics.jsonl"


def read_metrics(path: disk.PathLike) -> list[dict[str, Any]]:
    """The rows of a run folder, or of its metrics file. A value that was not finite is None."""
    given = disk.as_path(path)
    with disk.disk_errors(f"read the metrics at {given}"):
        file = given / METRICS if given.is_dir() else given
        if not file.is_file():
            if (given / CONFIG).is_file():
                return []
            raise CheckpointError(f"There are no metrics at {given}. Give a run folder.")
        rows = []
        for number, line in enumerate(_whole_lines(file), 1):
            try:
                if line.strip():
                    rows.append(parse_object(line))
            except ValueError as error:
                raise CheckpointError(
                    f"Line {number} of {file} is damaged: {error}. Mend or delete that line."
                ) from None
        return rows


def append_row(file: Path, row: Mapping[str, Any]) -> None:
    """Adds a whole line, or nothing if the disk is full."""
    if not isinstance(row.get("steps"), numbers.Real):
        raise unsavable("a row of metrics", "it has no number under 'steps'. Add the step count.")
    disk.refuse_link(file, "run")
    line = memoryview(json.dumps(_plain(row, "metrics", 0)).encode() + b"\n")
    with file.open("ab", buffering=0) as stream:
        start = stream.tell()
        try:
            while line:
                line = line[stream.write(line) :]
        except OSError:
            stream.truncate(start)
            raise


def drop_rows_after(file: Path, steps: float) -> None:
    """Removes what a killed run logged after its last checkpoint, and a torn last line."""
    disk.refuse_link(file, "run")
    if not file.is_file():
        return
    read = end = kept = 0
    for line in _whole_lines(file):
        read += len(line)
        if not _is_after(line, steps):
            end, kept = read, kept + len(line)
    if kept < end or end > file.stat().st_size:  # only if someone else has edited it
        with disk.replacing(file) as draft, draft.open("wb") as stream:
            stream.writelines(line for line in _whole_lines(file) if not _is_after(line, steps))
    elif end < file.stat().st_size:
        os.truncate(file, end)  # which needs no room on the disk


def is_torn(file: Path) -> bool:
    """Whether its last line was cut off, and so is not read."""
    if not file.is_file():
        return False
    size = file.stat().st_size  # first, as a live run may add a row
    return sum(map(len, _whole_lines(file))) < size


def _whole_lines(file: Path) -> Iterator[bytes]:
    """Each with its line end, of any kind. A last line that has none counts unless it is torn."""
    with file.open(encoding="latin-1", newline="") as stream:  # which keeps every byte
        for line in (text.encode("latin-1") for text in stream):
            if line.endswith((b"\n", b"\r")):
                yield line
            elif _is_whole(line):
                yield line + b"\n"


def _is_whole(line: bytes) -> bool:
    try:
        parse_object(line)
    except ValueError:
        return False
    return True


def _is_after(line: bytes, steps: float) -> bool:
    try:
        return parse_object(line)["steps"] > steps
    except (ValueError, KeyError, TypeError):
        return False  # not a row of ours, so not ours to remove


def _plain(value: Any, where: str, depth: int) -> Any:
    if hasattr(value, "tolist"):  # from NumPy or torch
        value = value.tolist()
    check_node(value, where, depth)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, where, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item, f"{where}.{key}", depth + 1) for key, item in value.items()}
    raise unsavable(where, f"it is a {type(value).__name__}. Log numbers and text.")
