"""The cost of rlkit.evaluation's intervals beside SciPy's, and how often they hold the truth.

OMP_NUM_THREADS=1 python hub/benchmarks/bootstrap.py speed
OMP_NUM_THREADS=1 python hub/benchmarks/bootstrap.py coverage [--experiments 1000]
"""

import argparse
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats

from rlkit.evaluation import Comparison, FewRunsWarning, Performance

RUNS, TASKS, RESAMPLES = 10, 26, 50_000
TARGET_SECONDS, TARGET_MEGABYTES = 2, 100
THRESHOLDS = np.linspace(0, 2, 50)


def population(tasks: int, runs: int, generator: np.random.Generator) -> np.ndarray:
    """Skewed scores: log-normal, with the tasks' medians spread from 0.3 to 1.5."""
    return np.geomspace(0.3, 1.5, tasks) * generator.lognormal(0, 0.5, (runs, tasks))


def iqm(table: np.ndarray) -> np.ndarray:
    return stats.trim_mean(table.reshape(*table.shape[:-2], -1), 0.25, axis=-1)


def improvement(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (np.sign(x[..., :, None] - y[..., None, :]).mean((-3, -2, -1)) + 1) / 2


# Each takes arrays of (..., tasks, runs).
FORMULAS: dict[str, Callable[..., np.ndarray]] = {
    "mean": lambda x: x.mean((-2, -1)),
    "median": lambda x: np.median(x.mean(-1), axis=-1),
    "iqm": iqm,
    "optimality_gap": lambda x: 1 - np.minimum(x, 1).mean((-2, -1)),
    "profile": lambda x: np.array([(x > tau).mean((-2, -1)) for tau in THRESHOLDS]),
    "probability_of_improvement": improvement,
    "difference": lambda x, y: iqm(x) - iqm(y),
}


def ours(name: str, x: np.ndarray, y: np.ndarray, resamples: int = RESAMPLES) -> np.ndarray:
    if name == "profile":
        found = Performance(x, resamples=resamples).profile(THRESHOLDS)
    elif hasattr(Performance, name):
        found = getattr(Performance(x, resamples=resamples), name)()
    else:
        found = getattr(Comparison(x, y, resamples=resamples), name)()
    return np.array([found.low, found.high])


def scipys(name: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """SciPy resamples each sample apart, so a sample for each task stratifies it."""
    tables = [x] if hasattr(Performance, name) else [x, y]

    def statistic(*samples: np.ndarray, axis: int) -> np.ndarray:
        return FORMULAS[name](*np.split(np.stack(samples, axis=-2), len(tables), axis=-2))

    samples = [column for table in tables for column in table.T]
    options = {"n_resamples": RESAMPLES, "batch": 1000, "method": "percentile", "rng": 0}
    return np.array(stats.bootstrap(samples, statistic, **options).confidence_interval)


def timed(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """The median CPU time of three calls, and the result."""
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), result


def speed() -> bool:
    generator = np.random.default_rng(0)
    x, y = (population(TASKS, RUNS, generator) for _ in range(2))
    print("| Statistic | rlkit, s | SciPy, s | rlkit's peak, MB | Largest gap between the ends |")
    print("|---|---|---|---|---|")
    met = True
    for name in FORMULAS:
        seconds, ends = timed(partial(ours, name, x, y))
        peer_seconds, peer_ends = timed(partial(scipys, name, x, y))
        tracemalloc.start()
        ours(name, x, y)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        gap = np.abs(ends - peer_ends).max()
        print(f"| `{name}` | {seconds:.2f} | {peer_seconds:.2f} | {peak:.0f} | {gap:.4f} |")
        met &= seconds < TARGET_SECONDS and peak < TARGET_MEGABYTES
    return met


def coverage(experiments: int) -> None:
    """Both methods have the same distribution, so a comparison that misses is a false alarm."""
    warnings.simplefilter("ignore", FewRunsWarning)
    generator = np.random.default_rng(0)
    names = [name for name in FORMULAS if name != "profile"]
    print("| Tasks | Runs |", " | ".join(f"`{name}`" for name in names), "|")
    print("|---" * (len(names) + 2) + "|")
    for tasks in (2, 26):
        everything = population(tasks, 200_000, generator).T
        truth = {"probability_of_improvement": 0.5, "difference": 0.0}
        truth |= {name: FORMULAS[name](everything) for name in names if name not in truth}
        for runs in (3, 5, 10):
            hits = np.zeros(len(names))
            for _ in range(experiments):
                x, y = (population(tasks, runs, generator) for _ in range(2))
                for index, name in enumerate(names):
                    low, high = ours(name, x, y, resamples=1000)
                    hits[index] += low <= truth[name] <= high
            shares = " | ".join(f"{share:.0%}" for share in hits / experiments)
            print(f"| {tasks} | {runs} | {shares} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "coverage"])
    parser.add_argument("--experiments", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.what == "coverage":
        coverage(arguments.experiments)
    elif not speed():
        sys.exit(f"A statistic took over {TARGET_SECONDS} s or {TARGET_MEGABYTES} MB.")


if __name__ == "__main__":
    main()
