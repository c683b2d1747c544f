"""The estimates of Agarwal et al. (2021), "Deep RL at the Edge of the Statistical Precipice"."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_value
from rlkit.common.wording import few
from rlkit.evaluation.bootstrap import Bootstrap, warn_of_few_runs
from rlkit.evaluation.results import Curve
from rlkit.evaluation.scores import Scores, ScoresLike, Statistic, numbers

_GRID = 50  # the most step counts that sample_efficiency picks
_DRAWS = 2**22  # resamples × thresholds held at a time


class Estimate(NamedTuple):
    """A statistic and its interval. Both ends are NaN if a task has only one run."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        ends = "no interval" if np.isnan(self.low) else f"{self.low:.4g}, {self.high:.4g}"
        return f"{self.value:.4g} [{ends}]"


class Band(NamedTuple):
    """An estimate at each of `x`. Each interval holds for its own point."""

    x: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Performance:
    """How well one method does, from an array of runs by tasks or a mapping from task to runs."""

    def __init__(
        self,
        scores: ScoresLike,
        *,
        resamples: int = 50_000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> None:
        self._scores, self._bootstrap = Scores(scores), Bootstrap(resamples, confidence, seed)
        warn_of_few_runs(self._scores)

    def mean(self) -> Estimate:
        """The mean over tasks of each task's mean."""
        return _plain(self._bootstrap.estimate(self._scores.mean, self._scores))

    def median(self) -> Estimate:
        """The median over tasks of each task's mean."""
        return _plain(self._bootstrap.estimate(self._scores.median, self._scores))

    def iqm(self) -> Estimate:
        """The interquartile mean: that of the middle half of all runs."""
        return _plain(self._bootstrap.estimate(self._scores.iqm, self._scores))

    def optimality_gap(self, target: float = 1.0) -> Estimate:
        """How far a run falls short of `target`, on average. Lower is better."""
        gap = partial(self._scores.optimality_gap, target=check_value("target", target, float))
        return _plain(self._bootstrap.estimate(gap, self._scores))

    def profile(self, thresholds: ArrayLike) -> Band:
        """The share of runs that score above each threshold."""
        x = _points(thresholds, "thresholds")
        size = max(_DRAWS // max(self._bootstrap.resamples, self._scores.values.size), 1)
        parts = [
            self._bootstrap.estimate(
                partial(self._scores.share_above, thresholds=x[start : start + size]),
                self._scores,
                null=1.0,
            )
            for start in range(0, x.size, size)
        ]
        return Band(x, *np.concatenate(parts, axis=1))


class Comparison:
    """Whether method `x` is better than `y` on the same tasks. Their runs are not paired."""

    def __init__(
        self,
        x: ScoresLike,
        y: ScoresLike,
        *,
        resamples: int = 50_000,
        confidence: float = 0.95,
        seed: int = 0,
    ) -> None:
        self._x = Scores(x, "x")
        self._y = _aligned(Scores(y, "y"), self._x)
        self._bootstrap = Bootstrap(resamples, confidence, seed)
        warn_of_few_runs(self._x, self._y)

    def probability_of_improvement(self) -> Estimate:
        """The chance that a run of x beats a run of y on a random task. A tie counts half."""
        chance = partial(self._x.chance_to_beat, self._y)
        return _plain(self._bootstrap.estimate(chance, self._x, self._y, null=0.5))

    def difference(self, statistic: Statistic = "iqm") -> Estimate:
        """The statistic of x minus that of y."""
        name = check_value("statistic", statistic, Statistic)
        of_x, of_y = self._x.statistic(name), self._y.statistic(name)

        def difference(counts: np.ndarray, others: np.ndarray) -> np.ndarray:
            x, y = of_x(counts), of_y(others)
            return np.where(np.isclose(x, y, rtol=1e-13, atol=0), 0, x - y)

        return _plain(self._bootstrap.estimate(difference, self._x, self._y))


def sample_efficiency(
    curves: Mapping[str, Sequence[Curve]],
    *,
    steps: ArrayLike | None = None,
    statistic: Statistic = "iqm",
    resamples: int = 2_000,
    confidence: float = 0.95,
    seed: int = 0,
) -> Band:
    """A statistic over runs and tasks at each step count. Curves are joined, never extended."""
    name = check_value("statistic", statistic, Statistic)
    bootstrap = Bootstrap(resamples, confidence, seed)
    x = _grid(_every_curve(curves), steps)
    returns = {
        task: np.array([np.interp(x, run.steps, run.returns) for run in runs])
        for task, runs in curves.items()
    }
    points = [Scores({task: at[:, i] for task, at in returns.items()}) for i in range(x.size)]
    warn_of_few_runs(points[0])
    return Band(x, *np.transpose([bootstrap.estimate(p.statistic(name), p) for p in points]))


def _plain(found: np.ndarray) -> Estimate:
    return Estimate(*found.tolist())


def _points(given: ArrayLike, name: str) -> np.ndarray:
    points = np.array(numbers(given, name), ndmin=1)
    if points.ndim != 1:
        raise ConfigError(f"{name} has the shape {points.shape}. Give a list of numbers.")
    return points


def _aligned(y: Scores, x: Scores) -> Scores:
    """`y` with its tasks in the order of `x`."""
    if x.is_named != y.is_named:
        raise ConfigError(
            "Only one of x and y names its tasks, so they cannot be matched. "
            "Give two mappings, or two arrays with the same columns."
        )
    if not x.is_named and len(x.tasks) != len(y.tasks):
        raise ConfigError(
            f"x has {len(x.tasks)} tasks (columns) and y has {len(y.tasks)}. "
            "Give both as runs by tasks, on the same tasks."
        )
    for name, has, lacks in (("y", x, y), ("x", y, x)):
        if missing := [repr(task) for task in has.tasks if task not in lacks.tasks]:
            raise ConfigError(f"{name} has no runs of {few(missing)}. Give both the same tasks.")
    columns = dict(zip(y.tasks, y.columns, strict=True))
    return Scores({task: columns[task] for task in x.tasks})


def _every_curve(curves: Mapping[str, Sequence[Curve]]) -> list[Curve]:
    if not isinstance(curves, Mapping) or not curves:
        raise ConfigError(f"curves must map tasks to lists of Curve, but got {curves!r:.80}.")
    for task, runs in curves.items():
        if not (isinstance(runs, Sequence) and runs and all(isinstance(c, Curve) for c in runs)):
            raise ConfigError(
                f"curves[{task!r}] must be a list with a Curve for each run, but got {runs!r:.80}."
            )
    return [curve for runs in curves.values() for curve in runs]


def _grid(curves: list[Curve], steps: ArrayLike | None) -> np.ndarray:
    first, last = max(c.steps[0] for c in curves), min(c.steps[-1] for c in curves)
    if first > last:
        raise ConfigError(
            f"The curves share no steps: one ends at {last:,.10g}, and another starts at "
            f"{first:,.10g}. Leave out the short runs, or take each task alone."
        )
    if steps is None:
        logged = np.unique(np.concatenate([curve.steps for curve in curves]))
        logged = logged[(first <= logged) & (logged <= last)]
        return logged if logged.size <= _GRID else np.linspace(first, last, _GRID)
    grid = _points(steps, "steps")
    if (outside := grid[(grid < first) | (grid > last)]).size:
        raise ConfigError(
            f"steps has {outside[0]:,.10g}, but only {first:,.10g} to {last:,.10g} lies on every "
            "curve. Stay within that, or leave steps out."
        )
    return grid
