"""Results arranged for a report: on one scale, by measure, method and task."""

import math
import statistics
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rlkit.common.errors import ConfigError, suggest
from rlkit.evaluation import Curve, Estimate, FewRunsWarning, Performance, Results, Run, normalize
from rlkit.evaluation.results import to_share

Reference: TypeAlias = Mapping[str, tuple[float, float]]
MeasureKey: TypeAlias = Literal["final", "area"]
RESAMPLES = 10_000
_DENSER = 1.5  # from about √2 times the points, thinning removes more bias than it adds
STATISTICS = {"median": "Median", "iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


@contextmanager
def few_runs_allowed() -> Iterator[None]:
    """The verdict says once what each estimate would warn of."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FewRunsWarning)
        yield


@dataclass(frozen=True)
class Measure:
    """A number for each run, by method and task. It is NaN for a run that has none."""

    key: MeasureKey
    name: str
    values: Mapping[str, Mapping[str, np.ndarray]]
    baseline: str
    target: float  # of the optimality gap

    @cached_property
    def known(self) -> dict[str, dict[str, np.ndarray]]:
        """The same without NaN, and without the tasks that this leaves empty."""
        return {
            method: {task: x[~np.isnan(x)] for task, x in tasks.items() if not np.isnan(x).all()}
            for method, tasks in self.values.items()
        }

    @cached_property
    def block(self) -> dict[str, dict[str, np.ndarray]]:
        """As many methods × tasks as have no gap: aggregates compare only over the same tasks."""
        known = {method: tasks for method, tasks in self.known.items() if tasks}
        if not known:
            return {}
        first = known.get(self.baseline) or next(iter(known.values()))
        choices = [[task for task in first if all(task in has for has in known.values())]]
        choices += [[task for task in first if task in has] for has in known.values()]
        blocks = (
            {m: {t: has[t] for t in tasks} for m, has in known.items() if has.keys() >= {*tasks}}
            for tasks in choices
            if tasks
        )
        return max(blocks, key=lambda block: (len(block) > 1, sum(map(len, block.values()))))

    @property
    def tasks(self) -> list[str]:
        """Those of the aggregates."""
        return list(next(iter(self.block.values()), ()))

    @cached_property
    def aggregates(self) -> dict[str, dict[str, Estimate]]:
        """For each method of the block, each of STATISTICS."""
        with few_runs_allowed():
            each = {m: Performance(runs, resamples=RESAMPLES) for m, runs in self.block.items()}
        return {
            method: {
                "median": scores.median(),
                "iqm": scores.iqm(),
                "mean": scores.mean(),
                "optimality_gap": scores.optimality_gap(self.target),
            }
            for method, scores in each.items()
        }


class Span(NamedTuple):
    """The steps over which a task's areas are taken."""

    first: float
    last: float
    sparsest: list[float]  # the steps of the curve that has the fewest

    def thins(self, curve: Curve) -> bool:
        """Straight lines cut a curve's corners, so logging more often would change its area."""
        gaps = sum(self.first < step < min(self.last, curve.steps[-1]) for step in curve.steps) + 1
        return gaps >= _DENSER * (len(self.sparsest) - 1)

    def mean_height(self, curve: Curve) -> float:
        """The area over the span's length. An early end keeps its last return."""
        steps = self.sparsest if self.thins(curve) else _between(curve, self.first, self.last)
        returns = np.interp(steps, curve.steps, curve.returns)
        height = np.diff(steps) @ (returns[1:] + returns[:-1]) / (2 * (self.last - self.first))
        return float(f"{height:.12g}")  # or rounding errors would rank equal curves


class Study:
    """`raw` and `scaled` hold the runs by method and task. One task alone needs no scaling."""

    def __init__(self, results: Results, baseline: str | None, reference: Reference | None) -> None:
        if not isinstance(results, Results):
            raise ConfigError(
                f"A report needs Results, but got {results!r:.80}. "
                "Read files with rlkit.evaluation.read."
            )
        if not len(results):
            raise ConfigError("These results have no runs, so there is nothing to report.")
        self.results = results = to_share(results)
        self.methods, self.tasks = results.methods, results.tasks
        if baseline is not None and baseline not in self.methods:
            raise ConfigError(
                f"The baseline {baseline!r} is no method of these results. "
                f"{suggest(str(baseline), self.methods)}"
            )
        self.baseline = self.methods[0] if baseline is None else baseline
        self.rivals = [method for method in self.methods if method != self.baseline]
        self.is_normalized = reference is not None or len(self.tasks) > 1
        self.has_own_scale = self.is_normalized and reference is None
        tied = _with_ties(results)
        self.scaled_results = normalize(tied, reference) if self.is_normalized else tied
        self.raw, self.scaled = self._by_cell(results), self._by_cell(self.scaled_results)
        self.spans = {task: span for task in self.tasks if (span := _span(self.curves(task)))}
        self.final = self._measure("final", "final score")
        self.area = self._measure("area", "area under the learning curve")
        self.measures = [self.final, self.area] if self.spans else [self.final]

    def curves(self, task: str, method: str | None = None) -> list[Curve]:
        """Those of finished runs, as they were given."""
        methods = self.methods if method is None else [method]
        return curves_of([run for name in methods for run in self.raw[name].get(task, ())])

    def value(self, run: Run, key: MeasureKey) -> float | None:
        if key == "final" or run.score is None:
            return run.score
        curves = curves_of([run]) if run.task in self.spans else []
        return self.spans[run.task].mean_height(curves[0]) if curves else None

    def _by_cell(self, results: Results) -> dict[str, dict[str, list[Run]]]:
        cells: dict[str, dict[str, list[Run]]] = {method: {} for method in self.methods}
        for run in results:
            cells[run.method].setdefault(run.task, []).append(run)
        return {m: {t: has[t] for t in self.tasks if t in has} for m, has in cells.items()}

    def _measure(self, key: MeasureKey, name: str) -> Measure:
        values = {
            method: {
                task: np.array([self.value(run, key) for run in runs], float)
                for task, runs in tasks.items()
                if key == "final" or task in self.spans
            }
            for method, tasks in self.scaled.items()
        }
        best = max((run.score for run in self.results if run.score is not None), default=1.0)
        return Measure(key, name, values, self.baseline, 1.0 if self.is_normalized else best)


def curves_of(runs: list[Run]) -> list[Curve]:
    """Of those that finished. A single point is no curve."""
    return [r.curve for r in runs if r.status == "done" and r.curve and len(r.curve.steps) > 1]


def _with_ties(results: Results) -> Results:
    """A task's returns that are one number in float32, as TensorBoard keeps them, become equal.

    Or else rounding would rank methods that all reach the same top score.
    """
    first: dict[tuple[str, float], float] = {}

    def tied(task: str, value: float) -> float:
        fraction, power = math.frexp(value)
        return first.setdefault((task, round(fraction * 2**24) * 2.0 ** (power - 24)), value)

    runs = (
        replace(
            run,
            score=None if run.score is None else tied(run.task, run.score),
            curve=run.curve
            and Curve(run.curve.steps, (tied(run.task, x) for x in run.curve.returns)),
        )
        for run in results
    )
    return Results(runs, results.title, results.notes)


def _span(curves: list[Curve]) -> Span | None:
    """From where all have begun to where over half still run, whatever their methods."""
    if not curves:
        return None
    first = max(curve.steps[0] for curve in curves)
    last = statistics.median_low(curve.steps[-1] for curve in curves)
    if first >= last:
        return None
    whole = (_between(curve, first, last) for curve in curves if curve.steps[-1] >= last)
    return Span(first, last, min(whole, key=len))


def _between(curve: Curve, first: float, last: float) -> list[float]:
    return [first, *(step for step in curve.steps if first < step < last), last]
