"""Whether the agents learn, on the kernels and on the references.

Each run is evaluated 20 times, on 20 episodes that training never sees. The table gives the step
of the first evaluation that reaches the threshold, and the return on 100 other episodes at the end.
Finished runs are kept in the results file and not run again, so after a change to the code, name a
new file. The exit status is 1 if a run misses its threshold.

    python hub/benchmarks/learning.py [CASE ...] [--backend native] [--jobs 2]
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import rlkit
from rlkit.kernels import kernels_available, references

SEEDS = (1, 2, 3, 4, 5)  # the options were chosen on seeds from 100 up
BACKENDS = ("native", "reference")
RESULTS = Path(__file__).parent.parent / "results" / "learning.jsonl"


@dataclass(frozen=True)
class Case:
    agent: str
    env: str
    steps: int
    threshold: float
    options: dict[str, Any] = field(default_factory=dict)  # those that are not the defaults


# A landing pays off hundreds of steps later, which the default horizon does not see.
FAR_SIGHTED = {"gamma": 0.999, "gae_lambda": 0.98, "num_steps": 256, "num_epochs": 4}
FAR_SIGHTED |= {"ent_coef": 0.01, "normalize_reward": True}
CASES = {
    "ppo-cartpole": Case("ppo", "CartPole-v1", 100_000, 475),
    "dqn-cartpole": Case("dqn", "CartPole-v1", 100_000, 475),
    "sac-pendulum": Case("sac", "Pendulum-v1", 20_000, -200),
    "ppo-lunarlander": Case("ppo", "LunarLander-v3", 1_000_000, 200, FAR_SIGHTED),
}


def run(name: str, backend: str, seed: int) -> dict[str, Any]:
    case, curve, seconds = CASES[name], [], 0.0
    torch.set_num_threads(1)
    with references() if backend == "reference" else nullcontext():
        if kernels_available() != (backend == "native"):
            raise RuntimeError("the native kernels are not available")
        agent = rlkit.registry.get("agent", case.agent)(case.env, seed=seed, **case.options)
        while agent.steps < case.steps:
            start = time.process_time()
            agent.train(case.steps // 20, progress=False)
            seconds += time.process_time() - start
            curve.append([agent.steps, round(agent.eval(20).mean_return, 1)])
        final = agent.eval(100, seed=10_000 + seed).mean_return
    figures = {"final": round(final, 1), "cpu_seconds": round(seconds, 1), "curve": curve}
    return {"case": name, "backend": backend, "seed": seed, **figures}


def report(rows: list[dict[str, Any]]) -> bool:
    """Prints the table, and says whether every run reached its threshold."""
    met = True
    print("| Case | Kernels | Seeds that reach it | Steps, median (worst) | Final returns |")
    print("|---|---|---|---|---|")
    for name, case in CASES.items():
        for backend in BACKENDS:
            runs = [row for row in rows if (row["case"], row["backend"]) == (name, backend)]
            runs.sort(key=lambda row: row["seed"])
            hits = [[s for s, score in row["curve"] if score >= case.threshold] for row in runs]
            steps = [hit[0] for hit in hits if hit]
            met &= len(steps) == len(runs)
            when = f"{statistics.median(steps):,.0f} ({max(steps):,})" if steps else "never"
            finals = ", ".join(f"{row['final']:.0f}" for row in runs)
            if runs:
                print(f"| {name} | {backend} | {len(steps)} of {len(runs)} | {when} | {finals} |")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--backend", choices=BACKENDS, help="by default both")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()
    rows = [json.loads(line) for line in args.results.read_text().splitlines()]
    done = {(row["case"], row["backend"], row["seed"]) for row in rows}
    backends = [args.backend] if args.backend else BACKENDS
    wanted = [(name, b, seed) for name in args.cases or CASES for b in backends for seed in SEEDS]
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("spawn")) as pool:
        for future in as_completed([pool.submit(run, *job) for job in wanted if job not in done]):
            rows.append(future.result())
            with args.results.open("a") as file:
                file.write(json.dumps(rows[-1]) + "\n")
    return 0 if report(rows) else 1


if __name__ == "__main__":
    sys.exit(main())
