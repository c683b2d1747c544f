"""Experiments with a protocol of their own, on the benchmark's processes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from rlkit.benchmark.folder import exclusively
from rlkit.benchmark.pool import Call
from rlkit.benchmark.ray_pool import open_pool
from rlkit.common.errors import ConfigError, DataError, TrainingError
from rlkit.evaluation.results_file import replace_lines
from rlkit.run import disk
from rlkit.run.documents import from_document, parse_object, to_document

Row = dict[str, Any]
_KEYS = "$case"  # in the file, which of a row's keys are its case's


def run_jobs(
    function: Callable[..., Mapping[str, Any]],
    cases: Iterable[Mapping[str, Any]],
    file: disk.PathLike,
    *,
    jobs: int | None = None,
    threads: int | None = None,
    timeout: float | None = None,
    ray_address: str | None = None,
) -> list[Row]:
    """Calls `function(**case)` for each case that `file` lacks, and returns each case's row.

    A row is the case with what the function returned, and the file has one a line, as JSON. If
    calls fail, the others finish, and an error then names each. They are tried again next time.
    """
    path, cases = disk.as_path(file), list(cases)
    keys = [from_document(to_document(case, "a case")) for case in cases]
    with (
        open_pool(jobs, threads, timeout, ray_address) as pool,
        exclusively(path.parent, f".{path.name}.lock"),
    ):
        rows, failures = _stored(path), []
        todo = [n for n, key in enumerate(keys) if not _find(rows, key) and key not in keys[:n]]
        calls = [Call(partial(_row, function, cases[n])) for n in todo]
        with closing(pool.outcomes(calls)) as outcomes:
            for index, outcome in outcomes:
                if outcome.error:
                    failures.append(f"{keys[todo[index]]}: {outcome.error}")
                    continue
                rows.append(outcome.value)
                replace_lines(path, rows, "a row")
    if failures:
        lead = f"{len(failures)} of {len(todo)} runs failed. The others are in {path}."
        raise TrainingError("\n".join([lead, *failures]))
    return [_bare(_find(rows, key) or {}) for key in keys]


def read_rows(file: disk.PathLike) -> list[Row]:
    """All that `run_jobs` has kept in the file."""
    return [_bare(row) for row in _stored(disk.as_path(file))]


def _bare(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != _KEYS}


def _stored(path: Path) -> list[Row]:
    rows = []
    with disk.disk_errors(f"read {path}"):
        lines = path.read_bytes().splitlines() if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            rows += [from_document(parse_object(line))] if line.strip() else []
        except ValueError as error:
            raise DataError(f"Line {number} of {path} is damaged: {error}. Delete it.") from None
    return rows


def _find(rows: list[Row], key: Row) -> Row | None:
    """A row that does not say which keys are its case's serves any case that it holds."""
    fitting = (row for row in rows if row.get(_KEYS, sorted(key)) == sorted(key))
    return next((row for row in fitting if key.items() <= row.items()), None)


def _row(function: Callable[..., Mapping[str, Any]], case: Mapping[str, Any]) -> Row:
    found = function(**case)
    if not isinstance(found, Mapping):
        raise ConfigError(f"The function returned {found!r:.80}. Return a dict.")
    key, row = (from_document(to_document(x, "the result")) for x in (case, {**case, **found}))
    if changed := [name for name in key if key[name] != row[name]]:
        raise ConfigError(f"The result has another {changed[0]} than its case. Rename that key.")
    return row | {_KEYS: sorted(key)}
