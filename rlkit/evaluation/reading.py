"""One door to every kind of results: rlkit's own, other libraries' logs, and tables."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from rlkit.common.errors import ConfigError, DataError
from rlkit.common.options import check_value
from rlkit.common.wording import few
from rlkit.evaluation.readers.event_files import read_event_files
from rlkit.evaluation.readers.finding import Found, Kind, find
from rlkit.evaluation.readers.log import Log
from rlkit.evaluation.readers.monitor_files import is_monitor_file, read_monitor_files
from rlkit.evaluation.readers.names import UNNAMED, name_logs
from rlkit.evaluation.readers.run_folders import read_run_folder
from rlkit.evaluation.readers.tables import read_ranges, read_table
from rlkit.evaluation.results import Results, Run
from rlkit.evaluation.results_file import read_results
from rlkit.run.disk import PathLike

_SHORT = 0.75  # of the longest run on its task, below which a run's length is remarked on


@dataclass
class _Gathered:
    runs: list[tuple[Run, Path]] = field(default_factory=list)  # each with where it is from
    notes: list[str] = field(default_factory=list)
    titles: list[str] = field(default_factory=list)


def read(
    *paths: PathLike,
    task: str | None = None,
    tag: str | None = None,
    decimal: str | None = None,
    column: str | None = None,
) -> Results:
    """The runs in benchmarks, run folders, Monitor files, TensorBoard logs and score tables.

    "NAME=PATH" names a path's method. `task` is for sources that name none, `tag` is the logged
    scalar to use, and `decimal` and `column` are a table's decimal mark and its column of scores.
    """
    if not paths:
        raise ConfigError("read needs a path, such as a benchmark's folder or a table of scores.")
    for option, value in (("task", task), ("tag", tag), ("column", column)):
        if value is not None and not check_value(option, value, str).strip():
            raise ConfigError(f"{option} is empty. Give a name, or leave it out.")
    decimal = _checked_mark(decimal)
    sources: dict[str | None, Found] = defaultdict(lambda: defaultdict(list))
    gathered = _Gathered()
    with _disk_errors():
        for name, path in map(_named_path, paths):
            for kind, files in find(path, prefer_events=tag is not None).items():
                sources[name][kind] += [file for file in files if file not in sources[name][kind]]
        kinds = {kind for found in sources.values() for kind, files in found.items() if files}
        _check_used(kinds, tag, decimal, column)
        for name, found in sources.items():
            _gather(gathered, name, found, tag, decimal, column)
    runs = _with_task([run for run, _ in gathered.runs], task, gathered)
    runs = _one_spelling(runs, gathered.notes)
    _check_distinct(runs, [path for _, path in gathered.runs])
    title = gathered.titles[0] if len(set(gathered.titles)) == 1 else ""
    return Results(runs, title, [*gathered.notes, *_remarks_on_length(runs)])


def read_reference(path: PathLike, *, decimal: str | None = None) -> dict[str, tuple[float, float]]:
    """Each task's (low, high) for `normalize`, from a table: task, low or random, high or human."""
    return read_ranges(_path(path), _checked_mark(decimal))


def _checked_mark(decimal: str | None) -> str | None:
    return None if decimal is None else check_value("decimal", decimal, Literal[".", ","])


def _path(given: PathLike) -> Path:
    if not isinstance(given, str | os.PathLike) or not os.fspath(given) or "\0" in str(given):
        raise ConfigError(f"{given!r:.80} is not a path. Give each file or folder by itself.")
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's raises on "~nobody")


def _named_path(given: PathLike) -> tuple[str | None, Path]:
    """Both a name and a path may hold "=", so what exists decides."""
    if (whole := _path(given)).exists():
        return None, whole.absolute()
    text = os.fspath(given)
    for index in (i for i, letter in enumerate(text[:-1]) if letter == "="):
        if (name := text[:index].strip()) and (path := _path(text[index + 1 :])).exists():
            return name, path.absolute()
    raise DataError(f"There is no file or folder {text}. Give PATH or NAME=PATH.")


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"{error.filename} cannot be read: {error.strerror}. Check its permissions."
        ) from None


def _check_used(kinds: set[Kind], tag: str | None, decimal: str | None, column: str | None) -> None:
    if tag is not None and not kinds & {"events", "run"}:
        raise ConfigError(
            f"tag={tag!r} is for TensorBoard logs and run folders, but got none. Leave it out."
        )
    for option, value in (("decimal", decimal), ("column", column)):
        if value is not None and "table" not in kinds:
            raise ConfigError(
                f"{option}={value!r} is for tables of scores, but there are none. Leave it out."
            )


def _gather(
    into: _Gathered,
    name: str | None,
    found: Found,
    tag: str | None,
    decimal: str | None,
    column: str | None,
) -> None:
    """Reads all that was given under one name, or under none."""
    renamed = [file for file in found["table"] if is_monitor_file(file)]
    parts = [(read_results(file), file) for file in found["results"]]
    parts += [(read_table(f, decimal, column), f) for f in found["table"] if f not in renamed]
    runs = [(run, file) for results, file in parts for run in results]
    into.notes += [note for results, _ in parts for note in results.notes]
    into.titles += [results.title for results, _ in parts if results.title]
    logs = [
        *(read_run_folder(folder, tag) for folder in found["run"]),
        *read_monitor_files(found["monitor"] + renamed),
        *read_event_files(found["events"], tag),
    ]
    logged = _runs_of(logs, name)
    runs += zip(logged, (log.path for log in logs), strict=True)
    if name is not None:
        is_one = len({run.method.casefold() for run, _ in runs}) == 1
        runs = [(replace(r, method=name if is_one else f"{name}/{r.method}"), p) for r, p in runs]
    into.runs += runs
    into.notes += _meanings(logs, [run for run, _ in runs[len(runs) - len(logs) :]])


def _runs_of(logs: list[Log], name: str | None) -> list[Run]:
    names = name_logs(logs)
    if name is not None and all(found.seed is None for found in names):
        # Nothing tells seeds from methods here, but the caller has said that these are one method.
        return [log.run(name, n.task, n.method) for log, n in zip(logs, names, strict=True)]
    return [
        log.run(method, task, log.path.name if seed is None else seed)
        for log, (method, task, seed) in zip(logs, names, strict=True)
    ]


def _meanings(logs: list[Log], runs: list[Run]) -> list[str]:
    methods: dict[str, dict[str, None]] = defaultdict(dict)
    for log, run in zip(logs, runs, strict=True):
        if run.status == "done":
            methods[log.meaning][run.method] = None
    notes = [f"A score of {', '.join(names)} is {meaning}." for meaning, names in methods.items()]
    if any(not log.method for log in logs):
        notes.append("Where a log names no method or seed, they come from its folder's name.")
    return notes + [note for log in logs for note in log.notes]


def _with_task(runs: list[Run], task: str | None, gathered: _Gathered) -> list[Run]:
    if not runs:
        raise DataError("These results hold no runs. Run the benchmark first.")
    named = list(dict.fromkeys(run.task for run in runs if run.task != UNNAMED))
    lacking = next((path for run, path in gathered.runs if run.task == UNNAMED), None)
    if lacking is None and task is not None and named != [task]:
        raise ConfigError(
            f"task={task!r} is for sources that name no task, but these name theirs: "
            f"{few(named)}. Leave it out."
        )
    if lacking is not None and task is None:
        if named:
            raise DataError(
                f"{lacking} names no task, so it cannot be set beside the runs on {few(named)}. "
                f"Name it, as in task={named[0]!r} (--task)."
            )
        gathered.notes.append("No source names a task, so all runs count as runs on the same one.")
    return [replace(run, task=task) if task and run.task == UNNAMED else run for run in runs]


def _one_spelling(runs: list[Run], notes: list[str]) -> list[Run]:
    """Names that differ only in letter case are spelled as they first come."""

    def respelled(names: Iterable[str]) -> list[str]:
        first: dict[str, str] = {}
        pairs = [(name, first.setdefault(name.casefold(), name)) for name in names]
        notes.extend(f"{old!r} is read as {new!r}." for old, new in pairs if old != new)
        alike: dict[str, str] = {}
        for name in first.values():
            bare = unicodedata.normalize("NFKC", name).casefold().strip(".,;:*")
            if (other := alike.setdefault(re.sub("[ _]", "", bare), name)) != name:
                notes.append(f"{other!r} and {name!r} look alike, but are kept apart.")
        return [new for _, new in pairs]

    methods, tasks = respelled(r.method for r in runs), respelled(r.task for r in runs)
    return [replace(r, method=m, task=t) for r, m, t in zip(runs, methods, tasks, strict=True)]


def _check_distinct(runs: list[Run], paths: list[Path]) -> None:
    first: dict[str, int] = {}
    for index, run in enumerate(runs):
        if (earlier := first.setdefault(str(run), index)) != index:
            raise DataError(
                f"Both {paths[earlier]} and {paths[index]} hold {run}. Leave one out, or, if "
                "they are different methods, name them as NAME=PATH."
            )


def _remarks_on_length(runs: list[Run]) -> Iterator[str]:
    ends = defaultdict(list)
    for run in runs:
        if run.status == "done" and run.curve:
            ends[run.task].append((run.curve.steps[-1], str(run)))
    for lengths in ends.values():
        (short, which), (long, _) = min(lengths), max(lengths)
        if short < _SHORT * long:
            yield (
                f"Scores come from runs of unequal length: {which} ends at step {short:,.0f}, "
                f"and the longest on that task at {long:,.0f}."
            )
