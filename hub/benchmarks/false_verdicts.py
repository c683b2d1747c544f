"""How often a report claims a difference between identical methods, and finds a real one.

Each trial draws fresh scores. "Bootstrap alone" is the usual rule: a claim whenever the interval
of the IQM difference leaves out zero.

    python hub/benchmarks/false_verdicts.py [--trials 1000]
"""

import argparse
import itertools

import numpy as np

from rlkit.evaluation import Comparison, Curve, Results, Run
from rlkit.report.findings import CLAIMS, compare
from rlkit.report.study import Study, few_runs_allowed

CELLS = list(itertools.product((3, 5, 10), (1, 2, 10)))


def normal(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.normal(size=size)


def lumpy(rng: np.random.Generator, size: int) -> np.ndarray:
    """As in RL: many runs reach a ceiling, and the rest lie far below it."""
    return np.where(rng.random(size) < 0.4, 0, -rng.lognormal(size=size))


def draw(rng: np.random.Generator, seeds: int, tasks: int, shift: float, hard: bool) -> Results:
    """Two methods with normal scores, or three with lumpy curves, which makes four tests."""
    runs = []
    for method, task, seed in itertools.product(range(2 + hard), range(tasks), range(seeds)):
        returns = (lumpy if hard else normal)(rng, 3) + shift * method
        curve = Curve((1, 2, 3), returns) if hard else None
        runs.append(Run(f"m{method}", f"t{task}", seed, float(returns[-1]), curve=curve))
    return Results(runs)


def claims(results: Results) -> bool:
    return any(finding.outcome in CLAIMS for finding in compare(Study(results, None, None)))


def finds(results: Results) -> bool:
    return compare(Study(results, None, None))[0].outcome == "better"


def bootstrap_claims(results: Results) -> bool:
    with few_runs_allowed():
        pair = Comparison(*Study(results, None, None).final.known.values(), resamples=1000)
    gain = pair.difference("iqm")
    return gain.low > 0 or gain.high < 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    columns = {
        "Bootstrap alone": (bootstrap_claims, 0, False, trials),
        "Verdict": (claims, 0, False, trials),
        "Verdict, four tests": (claims, 0, True, trials),
        "Finds a gain of 1 σ": (finds, 1, False, trials // 10),
    }
    print("| Seeds | Tasks |", " | ".join(columns), "|")
    print("|---" * (2 + len(columns)) + "|")
    for seeds, tasks in CELLS:
        rates = []
        for rule, shift, hard, count in columns.values():
            rng = np.random.default_rng([seeds, tasks])
            rate = np.mean([rule(draw(rng, seeds, tasks, shift, hard)) for _ in range(count)])
            rates.append(f"{rate:.0%}" if shift else f"{rate:.1%}")
        print(f"| {seeds} | {tasks} |", " | ".join(rates), "|", flush=True)
