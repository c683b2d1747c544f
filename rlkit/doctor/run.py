"""`check_run`."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rlkit.common.errors import CheckpointError
from rlkit.common.wording import counted
from rlkit.doctor.findings import Diagnosis, Finding
from rlkit.doctor.history import History
from rlkit.doctor.run_rules import RULES
from rlkit.evaluation.readers.run_folders import is_run_folder
from rlkit.evaluation.results_file import RESULTS, read_results
from rlkit.run import disk
from rlkit.run.manifest import MANIFEST

_DEPTH = 6  # of folders that are searched for runs


def check_run(path: str | os.PathLike[str]) -> Diagnosis:
    """Reads the metrics of a run folder, or of each run under a folder such as a benchmark's."""
    folder = disk.as_path(path)
    with disk.disk_errors(f"read {folder}"):
        if is_run_folder(folder):
            return Diagnosis(str(folder), tuple(_of_run(folder)))
        is_benchmark = (folder / RESULTS).is_file() and not (folder / MANIFEST).is_file()
        runs = list(_runs_in(folder))
        if not runs and not is_benchmark:
            raise CheckpointError(_why_no_run(folder))
    findings = list(_of_results(folder / RESULTS)) if is_benchmark else []
    for run in runs:
        try:
            own = list(_of_run(run))
        except CheckpointError as error:  # the others are still worth a look
            own = [Finding("problem", "unreadable", str(error))]
        findings += [replace(finding, run=run.relative_to(folder).as_posix()) for finding in own]
    return Diagnosis(f"{folder}: {counted(len(runs), 'run folder')}", tuple(findings))


def holds_runs(path: str) -> bool:
    """Whether `check_run` has something to read there."""
    try:
        folder = disk.as_path(path)
        return (folder / RESULTS).is_file() or any(_runs_in(folder))
    except (OSError, CheckpointError):  # no possible path
        return False


def _of_run(folder: Path) -> Iterator[Finding]:
    run = History(folder)
    return (replace(f, seen=f.seen.strip()) for rule in RULES for f in rule(run))


def _of_results(file: Path) -> Iterator[Finding]:
    results = list(read_results(file))
    for run in results:
        if run.status == "failed":
            advice = "Mend that, and run the benchmark again with --retry."
            yield Finding("problem", "run-failed", f"{run} failed: {run.error}", advice)
    if left := sum(run.status == "unfinished" for run in results):
        seen = f"Of {counted(len(results), 'run')}, {left} unfinished."
        yield Finding("info", "unfinished", seen, "If it has stopped, run the benchmark again.")


def _runs_in(folder: Path, depth: int = _DEPTH) -> Iterator[Path]:
    if is_run_folder(folder):
        yield folder
    elif depth and folder.is_dir():
        for child in sorted(folder.iterdir()):
            if not child.name.startswith(".") and child.is_dir():
                yield from _runs_in(child, depth - 1)


def _why_no_run(folder: Path) -> str:
    if not folder.exists():
        return f"There is no {folder}. Give a run folder, or a folder of runs."
    if is_run_folder(folder.parent) or (folder.parent / RESULTS).is_file():
        return f"{folder} is only a part. Give the whole folder, {folder.parent}."
    if (folder / MANIFEST).is_file() and (folder / RESULTS).is_file():
        return f"{folder} is a packed model, which has no metrics. Give the run that it came from."
    if (folder / MANIFEST).is_file():
        return f"{folder} is a checkpoint, which has no metrics. Train with a run folder."
    return f"{folder} holds no run. Give a folder that `rlkit train` or `rlkit benchmark` wrote."
