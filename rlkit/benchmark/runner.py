"""`Benchmark`: plans the runs, and runs those that its folder still lacks."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from rlkit.benchmark import planning
from rlkit.benchmark.design import Design, from_file, from_python
from rlkit.benchmark.folder import PLAN, BenchmarkFolder, exclusively
from rlkit.benchmark.needs import Needs
from rlkit.benchmark.notes import confounds, notes
from rlkit.benchmark.pool import Call, Pool
from rlkit.benchmark.progress import Progress
from rlkit.benchmark.ray_pool import open_pool
from rlkit.benchmark.trial import Metric, Trial
from rlkit.common.errors import CheckpointError, RlkitError, RlkitWarning
from rlkit.common.version import __version__
from rlkit.evaluation import Results, Run
from rlkit.run.disk import PathLike, as_path

Settings = Mapping[str, Any]


class Benchmark:
    """Agents × variants × a grid × backbones, on each task with each seed.

    The arguments are the keys of a benchmark's file. Agents may also be classes, tasks functions
    that make an env, and a slot's value a module or a function that makes one.
    """

    def __init__(
        self,
        agents: Any = None,
        tasks: Any = None,
        *,
        variants: Mapping[str, Settings] | None = None,
        grid: Mapping[str, Any] | None = None,
        backbones: Sequence[str | Settings] | None = None,
        set: Settings | None = None,
        seeds: int | Sequence[int] = 5,
        steps: int | None = None,
        episodes: int = 100,
        stochastic: bool = False,
        metric: Metric = "return",
        recipes: bool = True,
        title: str = "",
    ) -> None:
        given = {name: value for name, value in locals().items() if name != "self"}
        self._adopt(Design().take(from_python(given)))

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        return cls._of(Design().take(from_file(as_path(path))))

    @classmethod
    def from_folder(cls, path: PathLike) -> Self:
        """The one that was begun there, to `run` in that folder or in a new one."""
        if not (as_path(path) / PLAN).is_file():
            raise CheckpointError(f"{path} has no {PLAN}, so no benchmark was begun there.")
        folder, benchmark = BenchmarkFolder(as_path(path)), cls.__new__(cls)
        benchmark.title, benchmark._cells = folder.title, []
        benchmark.trials = list(folder.trials.values())
        return benchmark

    @classmethod
    def _of(cls, design: Design) -> Self:
        benchmark = cls.__new__(cls)
        benchmark._adopt(design)
        return benchmark

    def _adopt(self, design: Design) -> None:
        self.title, self._cells = design.title, planning.plan(design)
        self.trials = planning.trials(self._cells, design.seeds)

    def check(
        self, out: PathLike | None = None, *, retry: bool = False, ray_address: str | None = None
    ) -> None:
        """Builds each method on each task, and names all that cannot be built.

        It warns of what would make a comparison unfair. With `out`, the design must fit what that
        folder holds, and what is finished there is not built. With `ray_address`, each run must fit
        that cluster.
        """
        with open_pool(None, None, None, ray_address) as pool:
            self._check(out, retry, pool)

    def _check(self, out: PathLike | None, retry: bool, pool: Pool) -> None:
        everyone = todo = self.trials
        if out is not None:
            folder = BenchmarkFolder(as_path(out))
            folder.add(self.trials)
            everyone, todo = list(folder.trials.values()), _todo(folder, retry)
        origins = {cell.trial.key[:2]: cell.settings for cell in self._cells}
        cells = {trial.key[:2]: trial for trial in todo if not trial.needs_script}
        planned = (planning.Cell(trial, origins.get(key, [])) for key, trial in cells.items())
        planning.check(planned, pool.is_local)
        pool.check_room((f"{t.method} on {t.task}", Needs.of(t.arguments)) for t in cells.values())
        if pool.is_local and any(map(_starts_ray, cells.values())):
            warnings.warn(
                "Each run with num_actors starts a Ray of its own on this machine. For them to "
                "share one, give the benchmark its address.",
                RlkitWarning,
                stacklevel=3,
            )
        for seen, advice in confounds(everyone):
            warnings.warn(f"{seen} {advice}", RlkitWarning, stacklevel=3)

    def run(
        self,
        out: PathLike,
        *,
        jobs: int | None = None,
        threads: int | None = None,
        timeout: float | None = None,
        ray_address: str | None = None,
        retry: bool = False,
        progress: bool | None = None,
        command: str = "",
    ) -> Results:
        """Runs what `out` lacks, and returns all that it holds, with the runs that failed.

        `timeout` is in seconds for one run. `retry` gives failed runs another go, from their
        checkpoints. `command` is kept with the results, to say how they were made. With
        `ray_address`, the runs are spread over that cluster, and their files come back to `out`.
        """
        path = as_path(out)
        with open_pool(jobs, threads, timeout, ray_address) as pool:
            self._check(path, retry, pool)
            with exclusively(path):
                folder = BenchmarkFolder(path)
                folder.add(self.trials)
                folder.title, folder.command = self.title or folder.title, command or folder.command
                folder.write_plan()
                _run(folder, _runnable(_todo(folder, retry)), pool, progress)
                return _write_results(folder)


def _starts_ray(trial: Trial) -> bool:
    address = trial.arguments.get("ray_address") or os.environ.get("RAY_ADDRESS")
    return bool(trial.arguments.get("num_actors")) and not address


def _todo(folder: BenchmarkFolder, retry: bool) -> list[Trial]:
    ended = {key for key, run in folder.runs.items() if run.status == "done" or not retry}
    return [trial for key, trial in folder.trials.items() if key not in ended]


def _runnable(trials: list[Trial]) -> list[Trial]:
    """Without those read from the folder that lack a script's object, or a secret."""
    stuck = {t.key for t in trials if t.needs_script}
    if stuck:
        warnings.warn(
            f"{len(stuck)} runs need objects or secrets that the folder does not keep, and stay "
            "unfinished. Run the script or the command that began them again, on this folder.",
            RlkitWarning,
            stacklevel=3,
        )
    return [trial for trial in trials if trial.key not in stuck]


def _run(folder: BenchmarkFolder, trials: list[Trial], pool: Pool, show: bool | None) -> None:
    places = folder.places()
    todo = [(trial, places[trial.key]) for trial in trials]
    calls = [Call(t.run, place, _log(place), Needs.of(t.arguments)) for t, place in todo]
    origin = {"version": __version__} | ({"command": folder.command} if folder.command else {})
    _write_results(folder)
    progress = Progress(show, todo, pool)
    with progress.shown(), closing(pool.outcomes(calls)) as outcomes:
        for index, outcome in outcomes:
            trial, place = todo[index]
            run = _failed(trial, place, outcome.error) if outcome.error else outcome.value
            details = {**run.details, **origin}
            if before := folder.runs.get(trial.key):
                details["first_error"] = before.details.get("first_error", before.error)
            folder.runs[trial.key] = replace(run, details=details)
            _write_results(folder)
            progress.ended(run)


def _log(place: Path) -> Path:
    return place.with_name(f"{place.name}.log")


def _failed(trial: Trial, place: Path, error: str) -> Run:
    run = trial.unfinished()
    with suppress(RlkitError):  # the folder may be what failed
        run = trial.so_far(place)
    return replace(run, status="failed", error=error)


def _write_results(folder: BenchmarkFolder) -> Results:
    return folder.write_results(notes(list(folder.trials.values()), folder.runs.values()))
