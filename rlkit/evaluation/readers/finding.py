"""Finds the files that hold results, and tells their kinds apart."""

from collections import defaultdict
from pathlib import Path
from typing import Literal, TypeAlias

from rlkit.common.errors import DataError
from rlkit.evaluation.readers.event_files import is_event_file
from rlkit.evaluation.readers.monitor_files import SUFFIX, is_monitor_file
from rlkit.evaluation.readers.run_folders import is_run_folder
from rlkit.evaluation.results_file import RESULTS
from rlkit.run.manifest import MANIFEST
from rlkit.run.metrics_file import METRICS
from rlkit.run.run_config import CONFIG

Kind: TypeAlias = Literal["results", "run", "monitor", "events", "table"]
Found: TypeAlias = dict[Kind, list[Path]]
_TABLES = {".csv", ".tsv"}
_KINDS = (
    "a benchmark's folder, run folders, Monitor files, TensorBoard logs or a table of scores as CSV"
)


def find(path: Path, prefer_events: bool) -> Found:
    found: Found = defaultdict(list)
    if not path.is_dir():
        if (path.parent / MANIFEST).is_file():
            _refuse_part_of_run(path)
        kind = _kind_of(path)
        found[kind].append(path.parent if kind == "run" else path)
        return found
    _walk(path, found, prefer_events, set())
    if not any(found.values()):
        found["table"] = [file for file in _listing(path) if file.suffix.lower() in _TABLES]
    if not any(found.values()):
        _refuse_part_of_run(path)
        raise DataError(f"{path} holds no results. Give {_KINDS}.")
    return found


def _refuse_part_of_run(path: Path) -> None:
    """Such as its best checkpoint, which may be reached through a link."""
    for run in filter(is_run_folder, (*path.resolve().parents, *path.parents)):
        raise DataError(f"{path} is only a part of a run. Give the whole folder, {run}.")


def _kind_of(file: Path) -> Kind:
    if file.name in (CONFIG, METRICS) and is_run_folder(file.parent):
        return "run"
    if file.suffix.lower() == ".jsonl":
        return "results"
    if file.suffix.lower() in {".json", ".xlsx", ".xls", ".ods", ".npz", ".npy", ".zip", ".html"}:
        raise DataError(f"{file} is a {file.suffix} file, which is not read. Give {_KINDS}.")
    return "events" if is_event_file(file) else "monitor" if is_monitor_file(file) else "table"


def _walk(folder: Path, found: Found, prefer_events: bool, seen: set[Path]) -> None:
    """Each run counts once, though it may have logged in several ways."""
    if folder.resolve() in seen:  # links may lead in a circle, or to the latest run
        return
    seen.add(folder.resolve())
    if (folder / RESULTS).is_file():
        found["results"].append(folder / RESULTS)
        return
    if is_run_folder(folder):
        found["run"].append(folder)
        return
    items = _listing(folder)
    files = [item for item in items if item.is_file()]
    monitors = [file for file in files if file.name.lower().endswith(SUFFIX)]
    before = len(found["events"])
    found["events"] += filter(is_event_file, files)
    for item in sorted(items, key=Path.is_symlink):
        if item.is_dir() and not (monitors and item.name.lower().startswith("eval")):
            _walk(item, found, prefer_events, seen)
    if monitors and not (prefer_events and found["events"][before:]):
        found["monitor"] += monitors
        del found["events"][before:]


def _listing(folder: Path) -> list[Path]:
    return sorted(item for item in folder.iterdir() if not item.name.startswith((".", "~$")))
