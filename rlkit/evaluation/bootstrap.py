"""Percentile intervals from resampling each task's runs, with replacement."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.options import Natural, Range, check_value
from rlkit.common.wording import few
from rlkit.evaluation.scores import Scores

ENOUGH_RUNS = 5
_CELLS = 2**16  # counts drawn at a time, which then stay in the cache


class FewRunsWarning(RlkitWarning):
    """There are too few runs of a task for intervals to be trusted."""


class Bootstrap:
    """Every call draws the same resamples, so no result depends on the calls before it."""

    def __init__(self, resamples: int, confidence: float, seed: int) -> None:
        self.resamples = check_value("resamples", resamples, Annotated[int, Range(2, 10**7)])
        self.confidence = check_value("confidence", confidence, float)
        self.seed = check_value("seed", seed, Natural)
        if not 0 < self.confidence < 1:
            raise ConfigError(
                f"confidence must lie between 0 and 1, as 0.95 does, but got {confidence!r}."
            )

    def estimate(
        self, statistic: Callable[..., np.ndarray], *samples: Scores, null: float = 0.0
    ) -> np.ndarray:
        """The value and both ends. `statistic` takes counts for each sample, drawn apart.

        What differs from `null` only by rounding is `null`, so that a tie never looks like a win.
        """
        value = statistic(*(np.ones((1, sample.values.size)) for sample in samples))[0]
        if any(sample.sizes.min() == 1 for sample in samples):
            ends = np.full((2, *value.shape), np.nan)  # one run shows no spread
        else:
            draws = np.concatenate([statistic(*counts) for counts in self._counts(samples)])
            tail = (1 - self.confidence) / 2
            ends = np.quantile(draws, [tail, 1 - tail], axis=0, overwrite_input=True)
        found = np.concatenate([value[None], ends])
        found = np.where(np.isclose(found, value, rtol=1e-13, atol=0), value, found)
        return np.where(np.isclose(found, null, rtol=1e-13, atol=0), null, found)

    def _counts(self, samples: Sequence[Scores]) -> Iterator[list[np.ndarray]]:
        generator = np.random.default_rng(self.seed)
        rows = max(_CELLS // max(sample.values.size for sample in samples), 1)
        for done in range(0, self.resamples, rows):
            yield [_draw(sample, min(rows, self.resamples - done), generator) for sample in samples]


def warn_of_few_runs(*samples: Scores) -> None:
    """Warns the caller of the function that calls this."""
    sizes = np.min([sample.sizes for sample in samples], axis=0)
    fewest = sizes.min()
    if fewest >= ENOUGH_RUNS:
        return
    tasks = few([str(samples[0].tasks[index]) for index in np.flatnonzero(sizes == fewest)])
    fault = (
        f"There is only 1 run of {tasks}, which shows no spread, so there is no interval."
        if fewest == 1
        else f"There are only {fewest} runs of {tasks}, so the intervals are too narrow."
    )
    message = f"{fault} Use at least {ENOUGH_RUNS} seeds a task, and better 10."
    warnings.warn(message, FewRunsWarning, stacklevel=3)


def _draw(sample: Scores, rows: int, generator: np.random.Generator) -> np.ndarray:
    sizes, width = sample.sizes, sample.values.size
    picks = (generator.random((rows, width)) * np.repeat(sizes, sizes)).astype(np.intp)
    picks += np.repeat(sample.starts, sizes)
    picks += np.arange(rows)[:, None] * width
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(rows, width).astype(float)
