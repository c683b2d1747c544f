"""MAPPO and IPPO with their recipes on simple_spread, against two policies that do not learn.

    python benchmarks/simple_spread.py

All play the same episodes. Finished runs are kept in simple_spread.jsonl and not run again.
"""

import statistics
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.benchmark import run_jobs
from rlkit.env import EnvSource
from rlkit.hub import recipe
from rlkit.rollout import Evaluation, evaluate

ENV = "pettingzoo/mpe2/simple_spread_v4"
AGENTS, MOVES = 3, 5  # move 0 is to do nothing
SEEDS, EPISODES, EPISODE_SEED = (1, 2, 3), 100, 1000
RESULTS = Path(__file__).with_suffix(".jsonl")


def fixed(moves: int) -> dict[str, Any]:
    """Each agent draws evenly from the first `moves` moves."""
    rng = np.random.default_rng(0)

    def act(obs: Any, mask: Any, first: np.ndarray) -> list[np.ndarray]:
        return list(rng.integers(moves, size=(AGENTS, len(first))))

    with closing(EnvSource(ENV)) as source:
        return summary(evaluate(act, source, episodes=EPISODES, seed=EPISODE_SEED))


def trained(name: str, seed: int) -> dict[str, Any]:
    plan, start = recipe(name, ENV), time.process_time()
    with plan.build(seed=seed) as agent:
        agent.train(plan.steps)
        cost = {"steps": agent.steps, "cpu_seconds": round(time.process_time() - start)}
        return cost | summary(agent.eval(EPISODES, seed=EPISODE_SEED))


def summary(result: Evaluation) -> dict[str, Any]:
    return {"returns": result.returns.round(2).tolist()}


def measure(name: str, seed: int | None) -> dict[str, Any]:
    return fixed(MOVES if name == "random" else 1) if seed is None else trained(name, seed)


def main() -> None:
    jobs: list[dict[str, Any]] = [{"name": name, "seed": None} for name in ("random", "still")]
    jobs += [{"name": name, "seed": seed} for name in ("mappo", "ippo") for seed in SEEDS]
    rows = run_jobs(measure, jobs, RESULTS, jobs=1)
    for row in rows:
        name, returns = f"{row['name']} {row['seed'] or ''}", row["returns"]
        gains = np.subtract(returns, rows[0]["returns"])
        print(
            f"{name:8} return {statistics.fmean(returns):6.1f}, over random {gains.mean():5.1f} "
            f"± {gains.std(ddof=1) / EPISODES**0.5:.1f}, better in {(gains > 0).mean():.0%}",
        )


if __name__ == "__main__":
    main()
