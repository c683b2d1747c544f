"""Whether the agents learn, on the kernels and on the references.

A run is evaluated on 20 episodes after each twentieth of its budget. It has reached the threshold,
and stops, once 100 other episodes confirm that. Finished runs are kept and not run again, so after
a change to the code, name a new results file. The exit status is 1 if a run misses.

    python hub/benchmarks/learning.py [CASE ...] [--jobs 2] [--results FILE]
"""

import statistics
import sys
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from experiments import Row, parse_with, parser_for, select

import rlkit
from rlkit.benchmark import read_rows, run_jobs
from rlkit.kernels import kernels_available, references

SEEDS = (1, 2, 3, 4, 5)  # the options were chosen on seeds from 100 up
BACKENDS = ("native", "reference")


@dataclass(frozen=True)
class Case:
    agent: str
    env: str
    steps: int
    threshold: float
    options: dict[str, Any] = field(default_factory=dict)  # those that are not the defaults
    evaluations: int = 20


# A landing pays off hundreds of steps later, which the default horizon does not see.
FAR_SIGHTED = {"gamma": 0.999, "gae_lambda": 0.98, "num_steps": 256, "num_epochs": 4}
FAR_SIGHTED |= {"ent_coef": 0.01, "normalize_reward": True}
CASES = {
    "ppo-cartpole": Case("ppo", "CartPole-v1", 100_000, 475),
    "ppo-cartpole-at-the-end": Case("ppo", "CartPole-v1", 100_000, 475, evaluations=1),
    "dqn-cartpole": Case("dqn", "CartPole-v1", 100_000, 475),
    "sac-pendulum": Case("sac", "Pendulum-v1", 20_000, -200),
    "ppo-lunarlander": Case("ppo", "LunarLander-v3", 1_000_000, 200, FAR_SIGHTED),
}


def run(case: str, backend: str, seed: int) -> Row:
    spec, score = CASES[case], None
    with references() if backend == "reference" else nullcontext():
        if kernels_available() != (backend == "native"):
            raise RuntimeError("the native kernels are not available")
        agent = rlkit.registry.get("agent", spec.agent)(spec.env, seed=seed, **spec.options)
        while agent.steps < spec.steps and (score is None or score < spec.threshold):
            agent.train(spec.steps // spec.evaluations, progress=False)
            score = agent.eval(20).mean_return
            if score >= spec.threshold:
                score = agent.eval(100, seed=1_000_000 * seed + agent.steps).mean_return
    return {"steps": agent.steps, "return": round(score, 1), "reached": score >= spec.threshold}


def report(rows: list[Row]) -> None:
    print("| Case | Kernels | Seeds that reach it | Steps, median (worst) | Lowest return |")
    print("|---|---|---|---|---|")
    for case in CASES:
        for backend in BACKENDS:
            if runs := select(rows, case=case, backend=backend):
                steps = [row["steps"] for row in runs]
                reached = f"{len(select(runs, reached=True))} of {len(runs)}"
                when = f"{statistics.median(steps):,.0f} ({max(steps):,})"
                lowest = min(row["return"] for row in runs)
                print(f"| {case} | {backend} | {reached} | {when} | {lowest:.0f} |")


def main() -> int:
    parser = parser_for(__doc__, "learning")
    args = parse_with(parser, "cases", CASES)
    runs = product(args.cases, BACKENDS, SEEDS)
    jobs = [{"case": case, "backend": backend, "seed": seed} for case, backend, seed in runs]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    rows = read_rows(args.results)
    report(rows)
    return 1 if select(rows, reached=False) else 0


if __name__ == "__main__":
    sys.exit(main())
