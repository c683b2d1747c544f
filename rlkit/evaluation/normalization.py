"""Puts the scores of different tasks on one scale."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.wording import few
from rlkit.evaluation.results import Curve, Results, Run
from rlkit.evaluation.scores import numbers


def normalize(
    results: Results, reference: Mapping[str, tuple[float, float]] | None = None
) -> Results:
    """Scores and curves as (x − low) / (high − low), with each task's (low, high).

    Without a reference, these are the ends of what the task's runs returned, curves included.
    """
    if not isinstance(results, Results):
        raise ConfigError(
            f"normalize needs Results, as `read` returns, but got a {type(results).__name__}."
        )
    if reference is None:
        ranges, notes = _own_ranges(results)
    else:
        ranges = {task: _given_range(task, reference) for task in results.tasks}
        notes = ["Scores are normalised by a reference: 0 is each task's low, and 1 its high."]
        if turned := [task for task, (low, high) in ranges.items() if low > high]:
            notes.append(
                f"On {few(turned)} the reference's high is below its low, so a lower raw score "
                "counts as better."
            )
    runs = (_scaled(run, *ranges[run.task]) if run.task in ranges else run for run in results)
    return Results(runs, results.title, [*results.notes, *notes])


def _own_ranges(results: Results) -> tuple[dict[str, tuple[float, float]], list[str]]:
    ranges, tied = {}, []
    for task in results.tasks:
        # A failed run may have diverged, so its curve counts only where nothing else gives a range.
        seen = _returns(results.select(task=task, status="done"))
        if len(seen) < 2:
            seen = _returns(results.select(task=task))
        if seen:
            ranges[task] = (min(seen), max(seen))
        if len(seen) == 1:
            tied.append(task)
    notes = [
        "Scores are normalised by each task's range in these results: 0 is the lowest return and "
        "1 the highest, learning curves included. They change when runs are added, and cannot be "
        "compared with scores from elsewhere."
    ]
    if tied:
        notes.append(f"All runs scored the same on {few(tied)}, which counts as 0.5.")
    return ranges, notes


def _returns(runs: Iterable[Run]) -> set[float]:
    seen: set[float] = set()
    for run in runs:
        seen.update(() if run.score is None else (run.score,))
        seen.update(() if run.curve is None else run.curve.returns)
    return seen


def _given_range(task: str, reference: Mapping[str, tuple[float, float]]) -> tuple[float, float]:
    if not isinstance(reference, Mapping):
        raise ConfigError(
            f"reference must map each task to (low, high), but got {reference!r:.80}. "
            "`read_reference` reads one from a table."
        )
    alike = [name for name in reference if str(name).casefold() == task.casefold()]
    if task not in alike and len(alike) != 1:
        raise ConfigError(
            f"The reference has no task {task!r}. Add its low and high. "
            f"{suggest(task, map(str, reference))}"
        )
    ends = numbers(reference[task if task in alike else alike[0]], f"reference[{task!r}]")
    if ends.shape != (2,):
        raise ConfigError(f"reference[{task!r}] must be (low, high), but got {ends.tolist()}.")
    low, high = ends.tolist()
    if low == high:
        raise ConfigError(
            f"The reference gives {task!r} the same low and high, {low:g}, which is no scale. "
            "Give two scores that differ, such as a random policy's and an expert's."
        )
    return low, high


def _scaled(run: Run, low: float, high: float) -> Run:
    def scale(x: float) -> float:
        return 0.5 if low == high else (x - low) / (high - low)

    return replace(
        run,
        score=None if run.score is None else scale(run.score),
        curve=run.curve and Curve(run.curve.steps, map(scale, run.curve.returns)),
    )
