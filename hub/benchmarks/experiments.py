"""What the learning experiments share: their arguments, where results go, and intervals."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

Row = dict[str, Any]
Interval = tuple[float, float, float]  # a value, then its lower and upper bounds
RESULTS = Path(__file__).parent.parent / "results"


def parser_for(doc: str, name: str, jobs: int | None = 2) -> argparse.ArgumentParser:
    """With --results, by default `name`.jsonl, and with --jobs unless runs must be made alone."""
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--results", type=Path, default=RESULTS / f"{name}.jsonl")
    if jobs is not None:
        parser.add_argument("--jobs", type=int, default=jobs, help="runs at once")
    return parser


def parse_with(
    parser: argparse.ArgumentParser, what: str, known: Collection[str]
) -> argparse.Namespace:
    """Also takes any of the `known` names, as the list `what`. By default it has them all."""
    parser.add_argument(what, nargs="*", help=f"any of {', '.join(known)}; by default all")
    args = parser.parse_args()
    if unknown := set(getattr(args, what)) - set(known):
        parser.error(f"{min(unknown)} is none of the {what}: {', '.join(known)}")
    setattr(args, what, list(dict.fromkeys(getattr(args, what) or known)))
    return args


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
