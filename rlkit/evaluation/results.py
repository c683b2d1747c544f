"""What runs scored: the one record that benchmarks write, and that reports and the hub read."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.secrecy import redacted, without_secrets

Status: TypeAlias = Literal["done", "failed", "unfinished"]
CAUTION = "Caution: "  # starts a note that a verdict repeats


@dataclass(frozen=True)
class Curve:
    """A return at each of some step counts, which rise."""

    steps: tuple[float, ...]
    returns: tuple[float, ...]

    def __init__(self, steps: Iterable[float], returns: Iterable[float]) -> None:
        x, y = (np.array(list(values), float) for values in (steps, returns))
        if x.ndim != 1 or x.shape != y.shape or not x.size:
            raise ConfigError(
                f"A curve needs a return for each step count, but got {x.size} and {y.size}."
            )
        if not (np.isfinite(x).all() and np.isfinite(y).all() and (np.diff(x) > 0).all()):
            raise ConfigError("A curve needs finite returns, at step counts that rise.")
        object.__setattr__(self, "steps", tuple(x.tolist()))
        object.__setattr__(self, "returns", tuple(y.tolist()))


@dataclass(frozen=True)
class Run:
    """One method on one task with one seed. Only a run that is done has a score."""

    method: str
    task: str
    seed: int | str
    score: float | None = None
    status: Status = "done"
    curve: Curve | None = None
    config: Mapping[str, Any] = field(default_factory=dict)  # by dotted key, without the seed
    steps_per_second: float | None = None
    error: str | None = None  # why it failed
    details: Mapping[str, Any] = field(default_factory=dict)  # such as its command and version

    def __post_init__(self) -> None:
        if self.status not in get_args(Status):
            raise ConfigError(f"{self} has the status {self.status!r:.80}, which is unknown.")
        if (self.status == "done") != (self.score is not None):
            raise ConfigError(f"{self} is {self.status}, but only a run that is done has a score.")
        if self.score is not None and not math.isfinite(self.score):
            raise ConfigError(f"{self} scored {self.score}. Give it the status 'failed'.")

    def __str__(self) -> str:
        return f"{self.method} on {self.task} with seed {self.seed}"


class Results:
    """Runs, with those that failed. Methods and tasks keep the order in which they first come.

    `notes` are sentences that a reader of the scores must know, such as what a score is.
    """

    def __init__(self, runs: Iterable[Run], title: str = "", notes: Iterable[str] = ()) -> None:
        self.runs, self.title, self.notes = tuple(runs), title, tuple(dict.fromkeys(notes))
        counts = Counter(str(run) for run in self.runs)
        if twice := next((name for name, count in counts.items() if count > 1), None):
            raise ConfigError(f"There are several runs of {twice}. Rename or remove all but one.")

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(run.method for run in self.runs))

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(run.task for run in self.runs))

    def select(
        self, method: str | None = None, task: str | None = None, status: Status | None = None
    ) -> "Results":
        """The runs that match all that is given."""
        for kind, name, known in (("method", method, self.methods), ("task", task, self.tasks)):
            if name is not None and name not in known:
                raise ConfigError(f"These results have no {kind} {name!r}. {suggest(name, known)}")
        kept = (
            run
            for run in self.runs
            if method in (None, run.method) and task in (None, run.task)
            if status in (None, run.status)
        )
        return Results(kept, self.title, self.notes)

    def scores(self, method: str) -> dict[str, np.ndarray]:
        """For each task, the scores of the method's runs that are done. There may be none."""
        done = self.select(method, status="done").runs
        return {
            task: np.array([run.score for run in done if run.task == task], float)
            for task in self.tasks
        }

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        counts = Counter(run.status for run in self.runs)
        runs = ", ".join(f"{count} {status}" for status, count in counts.items()) or "no runs"
        return f"<Results of {len(self.methods)} methods on {len(self.tasks)} tasks: {runs}>"


def to_share(results: Results) -> Results:
    """With the secrets in its settings, errors, details, title and notes hidden."""
    runs = (
        replace(
            run,
            config=redacted(run.config),
            error=run.error and without_secrets(run.error),
            details=redacted(run.details, sentences=True),
        )
        for run in results
    )
    return Results(runs, without_secrets(results.title), map(without_secrets, results.notes))
