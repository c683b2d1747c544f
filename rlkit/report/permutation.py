"""Permutation tests of ranks within tasks. Unlike a bootstrap, they hold with few runs."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

Pair: TypeAlias = tuple[np.ndarray, np.ndarray]  # two methods' scores on one task
_MOST_EXACT = 100  # runs of both methods on a task. With more, relabellings are sampled.
_SAMPLES = 20_000
_SHUFFLES = 999


class RankTest:
    """How often relabelling the runs within each task gives a lead as large as x has over y.

    A task's lead is P(x > y) − P(x < y), in whole units so that sums over tasks can be convolved.
    Its mean over tasks is 2 × the probability of improvement − 1.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        sizes = [len(x) * len(y) for x, y in pairs]
        self._unit = min(math.lcm(*sizes), max(200, 4000 // len(pairs)))
        self._tasks = [_relabelled(x, y) for x, y in pairs]
        self.leads = np.array([lead for lead, _, _ in self._tasks])

    def overall(self) -> float:
        """The two-sided p of the sum of leads."""
        seen, sums, chances = self._sum(lambda lead: lead)
        return min(1.0, float(chances[np.abs(sums) >= abs(seen)].sum()))

    def crossing(self) -> float:
        """The p of "x leads on some tasks and y on others": the larger of the p's of its halves."""
        if not self.leads.min() < 0 < self.leads.max():
            return 1.0
        halves = (
            self._sum(lambda lead: np.maximum(lead, 0) ** 2),
            self._sum(lambda lead: np.minimum(lead, 0) ** 2),
        )
        return min(1.0, max(float(chances[sums >= seen].sum()) for seen, sums, chances in halves))

    def _sum(self, term: Callable[[Any], Any]) -> tuple[int, np.ndarray, np.ndarray]:
        """The sum of `term(lead)` over tasks, the values it might have had, and their chances."""
        seen, lowest, total = 0, 0, np.ones(1)
        for lead, leads, chances in self._tasks:
            units = np.rint(term(np.append(leads, lead)) * self._unit).astype(int)
            seen, lowest = seen + int(units[-1]), lowest + int(units.min())
            total = np.convolve(total, np.bincount(units[:-1] - units.min(), chances))
        return seen, lowest + np.arange(len(total)), total


def least_p(counts: Iterable[tuple[int, int]]) -> float:
    """The two-sided p if, with so many runs on each task, every run of x beat every run of y."""
    return min(1.0, 2 * math.prod(1 / math.comb(n + m, n) for n, m in counts))


def concordance(scores: np.ndarray) -> float:
    """The sampled p of Friedman's test that columns rank alike in every row."""
    ranks = np.sign(scores[:, :, None] - scores[:, None, :]).sum(2)
    rng = np.random.default_rng(0)
    tables = (ranks, *(rng.permuted(ranks, axis=1) for _ in range(_SHUFFLES)))
    spreads = np.array([np.square(table.sum(0)).sum() for table in tables])
    return float(np.mean(spreads >= spreads[0]))


def holm(ps: Sequence[float]) -> list[float]:
    """Adjusted p's. Acting on those up to α errs anywhere with a chance of at most α."""
    adjusted, most = [1.0] * len(ps), 0.0
    for place, index in enumerate(sorted(range(len(ps)), key=ps.__getitem__)):
        adjusted[index] = most = min(1.0, max(most, ps[index] * (len(ps) - place)))
    return adjusted


def _relabelled(x: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The lead of x, the leads that relabelling can give, and their chances."""
    n, m = len(x), len(y)
    _, group, ties = np.unique(np.concatenate([x, y]), return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(ties) - ties + 1)[group]  # doubled, since tied runs share a half rank
    seen, ordered = int(ranks[:n].sum()), tuple(np.sort(ranks).tolist())
    if n + m <= _MOST_EXACT:
        ways = _ways(ordered, n)
    else:
        rng = np.random.default_rng(0)
        drawn = [rng.choice(ranks, n, replace=False).sum() for _ in range(_SAMPLES)]
        ways = np.bincount([seen, *drawn])
    sums, centre = np.flatnonzero(ways), n * (n + m + 1)
    return (seen - centre) / (n * m), (sums - centre) / (n * m), ways[sums] / ways.sum()


@lru_cache(maxsize=1024)
def _ways(ranks: tuple[int, ...], n: int) -> np.ndarray:
    """For each sum, the number of ways to choose n of the ranks that add up to it."""
    ways = np.zeros((n + 1, sum(ranks) + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank].copy()
    return ways[n].copy()
