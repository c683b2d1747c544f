"""The benchmark folder: its trials in benchmark.json, results.jsonl, and a folder for each run."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_type_hints

import filelock

from rlkit.benchmark.trial import Trial
from rlkit.common.errors import CheckpointError, ConfigError
from rlkit.common.options import check_value
from rlkit.common.secrecy import without_secrets
from rlkit.common.wording import few
from rlkit.config.settings import leaves
from rlkit.evaluation import Results, Run, read_results, write_results
from rlkit.evaluation.results import to_share
from rlkit.evaluation.results_file import RESULTS
from rlkit.run import disk
from rlkit.run.documents import (
    from_document,
    heading,
    read_object,
    to_document,
    write_object,
)
from rlkit.run.folder import RunFolder
from rlkit.run.manifest import check_version

PLAN = "benchmark.json"
FORMAT, FORMAT_VERSION = "rlkit-benchmark", 1
_LOCK = ".lock"


class BenchmarkFolder:
    """What the folder holds. Change it only inside `exclusively`."""

    def __init__(self, path: Path) -> None:
        self.path, self.title, self.command = path, "", ""
        self.trials: dict[tuple, Trial] = {}  # by key, in the order in which they were added
        self.runs: dict[tuple, Run] = {}  # those that are done or have failed
        if (path / PLAN).exists():
            self._read()
        elif path.is_file() or (names := _strangers(path)):
            held = "is a file" if path.is_file() else f"holds other files ({few(names)})"
            raise CheckpointError(f"{path} {held}. Choose a new or empty folder.")

    def add(self, trials: Iterable[Trial]) -> None:
        """Refuses any that would put other settings under a name that has results already."""
        trials = list(trials)
        new = {(trial.method, trial.task): trial for trial in trials}
        for key, old in list(self.trials.items()):
            if (rival := new.get(key[:2])) is None:
                continue
            rival = replace(rival, seed=old.seed)
            if (difference := _difference(old, rival)) and self._has_begun(old):
                raise ConfigError(
                    f"{self.path} has runs of {old.method} on {old.task} with {difference}. "
                    "Choose another folder, or give the new settings a variant's name."
                )
            if difference:  # a failure was that of the old settings
                self.runs.pop(key, None)
            self.trials[key] = rival
        self.trials |= {trial.key: trial for trial in trials}

    def places(self) -> dict[tuple, Path]:
        """Each trial's run folder."""
        methods, tasks = (_folder_names(key[n] for key in self.trials) for n in (0, 1))
        return {
            key: self.path / "runs" / methods[trial.method] / tasks[trial.task] / str(trial.seed)
            for key, trial in self.trials.items()
        }

    def write_plan(self) -> None:
        trials = [trial.record() for trial in self.trials.values()]
        words = {"title": without_secrets(self.title), "command": without_secrets(self.command)}
        document = heading(FORMAT, FORMAT_VERSION) | words | {"trials": trials}
        with disk.disk_errors(f"write to {self.path}"):
            write_object(self.path / PLAN, to_document(document, "the plan"))

    def write_results(self, notes: Iterable[str]) -> Results:
        runs = (self.runs.get(key) or trial.unfinished() for key, trial in self.trials.items())
        results = to_share(Results(runs, self.title, notes))
        write_results(results, self.path / RESULTS)
        return results

    def _has_begun(self, trial: Trial) -> bool:
        run = self.runs.get(trial.key)
        return (run is not None and run.status == "done") or RunFolder.holds_run(
            self.places()[trial.key]
        )

    def _read(self) -> None:
        file = self.path / PLAN
        try:
            with disk.disk_errors(f"read {file}"):
                document = read_object(file)
            if document.get("format") != FORMAT:
                raise ValueError("it is not the plan of an rlkit benchmark")
            check_version(file, document, FORMAT_VERSION)
            self.title, self.command = (
                check_value(k, document[k], str) for k in ("title", "command")
            )
            trials = [_trial(from_document(record)) for record in document["trials"]]
        except (ValueError, LookupError, TypeError) as error:
            raise CheckpointError(
                f"{file} cannot be read: {error!s:.200}. Restore it from a copy."
            ) from None
        self.trials = {trial.key: trial for trial in trials}
        if (self.path / RESULTS).exists():
            ended = (run for run in read_results(self.path / RESULTS) if run.status != "unfinished")
            self.runs = {(run.method, run.task, run.seed): run for run in ended}
        if strays := self.runs.keys() - self.trials.keys():
            raise CheckpointError(
                f"{self.path / RESULTS} has {self.runs[strays.pop()]}, which {PLAN} lacks. "
                "Restore both from a copy."
            )


@contextmanager
def exclusively(folder: Path, name: str = _LOCK) -> Iterator[None]:
    lock = filelock.FileLock(folder / name, timeout=0)
    with disk.disk_errors(f"write to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise CheckpointError(
                f"Another process is running a benchmark in {folder}. Wait for it to end."
            ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / name).unlink()
        lock.release()


def _strangers(folder: Path) -> list[str]:
    with disk.disk_errors(f"read {folder}"):
        return [n for n in disk.names_in(folder) if n != _LOCK and not disk.DRAFT.fullmatch(n)]


def _trial(record: dict[str, Any]) -> Trial:
    hints = get_type_hints(Trial)
    if not isinstance(record["arguments"], dict):
        raise ValueError("a trial's arguments are not a table")
    return Trial(
        **{f.name: check_value(f.name, record[f.name], hints[f.name]) for f in fields(Trial)}
    )


def _difference(old: Trial, new: Trial) -> str | None:
    """The first, as "lr=0.001, not 0.003"."""
    was, now = (
        {".".join(key).removeprefix("arguments."): value for key, value in leaves(trial.record())}
        for trial in (old, new)
    )
    for key in sorted(was.keys() | now.keys(), key=lambda key: (key != "steps", key)):
        before, after = (side.get(key, "its default") for side in (was, now))
        if key != "recipe" and before != after:
            return f"{key}={before}, not {after}"
    return None


def _folder_names(names: Iterable[str]) -> dict[str, str]:
    """Safe on any file system, and different for each name, also where letter case is ignored."""
    found: dict[str, str] = {}
    taken: set[str] = set()
    for name in dict.fromkeys(names):
        stem = choice = re.sub(r"[^A-Za-z0-9_.=+-]+", "-", name)[:80].strip(".-") or "run"
        while choice.lower() in taken:
            choice = f"{stem}-{len(taken)}" if choice == stem else f"{choice}-"
        found[name] = choice
        taken.add(choice.lower())
    return found
