"""A method's scores on several tasks, and the statistics that sum them up.

A resample is a row of counts: how often each run was drawn. So each statistic takes a matrix
(resamples, runs) to a vector, and a row of ones gives its value. Every task weighs the same.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import ConfigError

ScoresLike: TypeAlias = ArrayLike | Mapping[str, ArrayLike]
Statistic: TypeAlias = Literal["iqm", "mean", "median", "optimality_gap"]


class Scores:
    """All runs in one vector: task after task, and in rising order within a task."""

    def __init__(self, given: ScoresLike, name: str = "scores") -> None:
        self.is_named = isinstance(given, Mapping)
        columns = _columns(given, name)
        self.tasks = list(columns)
        self.columns = [np.sort(column) for column in columns.values()]
        self.values = np.concatenate(self.columns)
        self.sizes = np.array([column.size for column in self.columns])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.weights = np.repeat(1 / (self.sizes * self.sizes.size), self.sizes)

    def statistic(self, name: Statistic) -> Callable[[np.ndarray], np.ndarray]:
        return getattr(self, name)

    def mean(self, counts: np.ndarray) -> np.ndarray:
        return counts @ (self.weights * self.values)

    def median(self, counts: np.ndarray) -> np.ndarray:
        """The median over tasks of each task's mean."""
        totals = np.add.reduceat(counts * self.values, self.starts, axis=1)
        return np.median(totals / self.sizes, axis=1)

    def iqm(self, counts: np.ndarray) -> np.ndarray:
        """The mean of N runs without the lowest and the highest ⌊N/4⌋, by weight."""
        order = np.argsort(self.values)
        total, cut = order.size, order.size // 4
        weights = total / np.repeat(self.sizes * self.sizes.size, self.sizes)  # 1 if sizes agree
        reached = np.cumsum(counts[:, order] * weights[order], axis=1)
        kept = np.diff(np.clip(reached, cut, total - cut), axis=1, prepend=cut)
        return kept @ self.values[order] / (total - 2 * cut)

    def optimality_gap(self, counts: np.ndarray, target: float = 1.0) -> np.ndarray:
        """The mean of max(target − score, 0)."""
        return counts @ (self.weights * np.maximum(target - self.values, 0))

    def share_above(self, counts: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
        """The share of runs with score > τ, as (resamples, thresholds)."""
        above = self.values[:, None] > thresholds
        return np.minimum(counts @ (self.weights[:, None] * above), 1)

    def chance_to_beat(self, other: "Scores", counts: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The mean over tasks of P(x > y) + P(x = y) / 2: Mann and Whitney's U / (n m)."""
        places = list(zip(self.columns, other.columns, other.starts, strict=True))
        below = np.concatenate([at + np.searchsorted(y, x, "left") for x, y, at in places])
        up_to = np.concatenate([at + np.searchsorted(y, x, "right") for x, y, at in places])
        drawn = np.pad(np.cumsum(others, axis=1), ((0, 0), (1, 0)))
        # Each task's draws number its runs, so those of earlier tasks number `starts`.
        beaten = (drawn[:, below] + drawn[:, up_to]) / 2 - np.repeat(other.starts, self.sizes)
        wins = np.add.reduceat(counts * beaten, self.starts, axis=1)
        return np.mean(wins / (self.sizes * other.sizes), axis=1)


def numbers(given: Any, name: str) -> np.ndarray:
    """An array of finite floats."""
    try:
        array = np.asarray(given)
        if array.dtype.kind not in "biufO":
            raise TypeError
        floats: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise ConfigError(
            f"{name} must be numbers, in rows of one length, but got {given!r:.80}."
        ) from None
    if not floats.size:
        raise ConfigError(f"{name} is empty, but needs at least one number.")
    if not np.isfinite(floats).all():
        where = tuple(np.argwhere(~np.isfinite(floats))[0].tolist())
        raise ConfigError(
            f"{name}{list(where) or ''} is {floats[where]}, but must be a finite number."
        )
    return np.asarray(floats)


def _columns(given: ScoresLike, name: str) -> dict[str, np.ndarray]:
    advice = "Give an array of runs by tasks, or a mapping from each task to its runs' scores."
    try:
        if not isinstance(given, Mapping):
            table = numbers(given, name)
        else:
            columns = {task: numbers(runs, f"{name}[{task!r}]") for task, runs in given.items()}
    except ConfigError as error:
        raise ConfigError(
            f"{error} {advice} In a mapping, tasks may differ in their number of runs."
        ) from None
    if not isinstance(given, Mapping):
        if table.ndim != 2:
            one_task = f" For the runs of one task, give {name}[:, None]." * (table.ndim == 1)
            raise ConfigError(f"{name} has the shape {table.shape}. {advice}{one_task}")
        return {f"task {index}": column for index, column in enumerate(table.T)}
    if not columns:
        raise ConfigError(f"{name} has no task. {advice}")
    for task, column in columns.items():
        if column.ndim != 1:
            raise ConfigError(
                f"{name}[{task!r}] has the shape {column.shape}. Give a list: one score a run."
            )
    return columns
