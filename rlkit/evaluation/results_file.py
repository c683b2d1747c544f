"""results.jsonl: a line that names the format, then a line for each run."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlkit.common.errors import CheckpointError, DataError
from rlkit.common.options import check_value
from rlkit.evaluation.results import Curve, Results, Run, to_share
from rlkit.run import disk
from rlkit.run.documents import from_document, heading, parse_object, to_document
from rlkit.run.manifest import check_version

RESULTS = "results.jsonl"
FORMAT, FORMAT_VERSION = "rlkit-results", 1
_FIELDS: dict[str, Any] = {
    "method": str,
    "task": str,
    "seed": int | str,
    "score": float | None,
    "status": str,
    "config": dict,
    "steps_per_second": float | None,
    "error": str | None,
    "details": dict,
}


def write_results(results: Results, path: disk.PathLike) -> Path:
    """Replaces the file whole, so that a kill leaves the old one or the new. Secrets are hidden."""
    file, results = disk.as_path(path), to_share(results)
    rows = [heading(FORMAT, FORMAT_VERSION) | {"title": results.title, "notes": results.notes}]
    rows += [{k: v for k, v in asdict(run).items() if v not in (None, {})} for run in results]
    replace_lines(file, rows, "results")
    return file


def replace_lines(file: Path, rows: Iterable[Any], what: str) -> None:
    """As JSON Lines. `what` names a row that JSON cannot hold."""
    lines = (json.dumps(to_document(row, what), separators=(",", ":")) for row in rows)
    with disk.disk_errors(f"write {file}"), disk.replacing(file) as draft:
        draft.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def read_results(path: disk.PathLike) -> Results:
    file = disk.as_path(path)
    try:
        text = file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"{file} cannot be read: {error}. Check the path.") from None
    head: dict[str, Any] = {}
    runs = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and head:
                runs.append(_run(from_document(parse_object(line))))
            elif line.strip():
                head = _head(file, parse_object(line))
        except (ValueError, TypeError) as error:
            why = str(error).rstrip(".")
            raise DataError(f"Line {number} of {file} cannot be read: {why}.") from None
    if not head:
        raise DataError(f"{file} is empty.")
    return Results(runs, **head)


def _head(file: Path, row: dict[str, Any]) -> dict[str, Any]:
    if row.get("format") != FORMAT:
        raise ValueError(f'it lacks "format": "{FORMAT}", so this is no file of rlkit\'s results')
    try:
        check_version(file, row, FORMAT_VERSION)
    except CheckpointError as error:
        raise DataError(str(error)) from None
    return {
        "title": check_value("title", row.get("title", ""), str),
        "notes": check_value("notes", row.get("notes", ()), tuple[str, ...]),
    }


def _run(row: dict[str, Any]) -> Run:
    curve = row.pop("curve", None)
    if unknown := row.keys() - _FIELDS.keys():
        raise ValueError(f"it has the unknown key {min(unknown)!r:.80}")
    if missing := {"method", "task", "seed"} - row.keys():
        raise ValueError(f"it has no {min(missing)}")
    fields = {key: check_value(key, value, _FIELDS[key]) for key, value in row.items()}
    return Run(**fields, curve=None if curve is None else Curve(**curve))
