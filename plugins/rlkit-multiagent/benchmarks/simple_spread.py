"""MAPPO and IPPO with their recipes on simple_spread, against two policies that do not learn.

    python benchmarks/simple_spread.py

All play the same episodes. Each result is added to results.json as it comes, and is not run again.
"""

import json
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.env import EnvSource
from rlkit.hub import recipe
from rlkit.rollout import Evaluation, evaluate

ENV = "pettingzoo/mpe2/simple_spread_v4"
AGENTS, MOVES = 3, 5  # move 0 is to do nothing
SEEDS, EPISODES, EPISODE_SEED = (1, 2, 3), 100, 1000
RESULTS = Path(__file__).with_name("results.json")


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


def main() -> None:
    runs: dict[str, Callable[[], dict[str, Any]]] = {
        "random": partial(fixed, MOVES),
        "still": partial(fixed, 1),
    }
    runs |= {f"{a} {s}": partial(trained, a, s) for a in ("mappo", "ippo") for s in SEEDS}
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name, run in runs.items():
        if name not in results:
            results[name] = run()
            lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in results.items())
            RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        returns = results[name]["returns"]
        gains = np.subtract(returns, results["random"]["returns"])
        print(
            f"{name:8} return {statistics.fmean(returns):6.1f}, over random {gains.mean():5.1f} "
            f"± {gains.std(ddof=1) / EPISODES**0.5:.1f}, better in {(gains > 0).mean():.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
