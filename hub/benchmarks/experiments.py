"""What the learning experiments share: where results go, and intervals."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

Row = dict[str, Any]
Interval = tuple[float, float, float]  # a value, then its lower and upper bounds
RESULTS = Path(__file__).parent.parent / "results"


def select(rows: Iterable[Row], **wanted: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in wanted.items())]


def mean(sample: Sequence[float]) -> Interval:
    """The mean, with Student's 95% interval."""
    return _interval(float(np.mean(sample)), [sample])


def difference(ours: Sequence[float], theirs: Sequence[float]) -> Interval:
    """The difference of the means, with Welch's 95% interval."""
    return _interval(float(np.mean(ours) - np.mean(theirs)), [ours, theirs])


def saving(ours: Sequence[float], theirs: Sequence[float]) -> Interval:
    """1 − the ratio of the means, with Welch's 95% interval for the ratio's logarithm."""
    relative = [np.divide(sample, np.mean(sample)) for sample in (ours, theirs)]
    middle, low, high = 1 - np.exp(_interval(np.log(np.mean(ours) / np.mean(theirs)), relative))
    return middle, high, low


def _interval(middle: float, samples: Sequence[Any]) -> Interval:
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([np.var(sample, ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return middle, middle, middle
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    reach = float(stats.t.ppf(0.975, freedom) * np.sqrt(variances.sum()))
    return middle, middle - reach, middle + reach
