"""Trains each planner on `recall` with one recipe, and plays S5's exported file too.

It skips the runs that its results file already has.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

from rlkit_s5 import Recall

import rlkit
from rlkit.benchmark import run_jobs
from rlkit.plugin.specs import make_module

SEEDS, EPISODES = (1, 2, 3), 200
RUNS = [("ppo", planner) for planner in ("s5", "recurrent", "latent", "none")] + [("dqn", "s5")]


def success_rate(policy: Any) -> float:
    """Of an agent or an exported file, on the same episodes."""
    env, right = Recall(), 0.0
    for seed in range(10_000, 10_000 + EPISODES):
        (obs, info), first, over = env.reset(seed=seed), True, False
        while not over:
            action = policy.act(obs, first=first, mask=info["action_mask"])
            obs, reward, over, _, info = env.step(action)
            first, right = False, right + reward
    return right / EPISODES


def measure(agent: str, planner: str, seed: int) -> dict[str, float]:
    changes = {
        "s5": {},
        "recurrent": {"planner": make_module("planner", {"name": "recurrent", "span": 32})},
        "latent": {"planner": "latent"},
        "none": {"planner": None},
    }
    recipe = rlkit.hub.recipe(agent, "recall")
    with recipe.build(seed=seed, **changes[planner]) as learner:
        start = time.process_time()
        learner.train(recipe.steps, progress=False)
        found = {"steps": learner.steps, "cpu_seconds": round(time.process_time() - start, 1)}
        found["success"] = success_rate(learner)
        if planner == "s5":
            with tempfile.TemporaryDirectory() as folder:
                file = learner.export(Path(folder, "policy.onnx"))
                found["onnx_success"] = success_rate(rlkit.deploy.load(file))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    jobs = [{"agent": a, "planner": p, "seed": seed} for a, p in RUNS for seed in SEEDS]
    for row in run_jobs(measure, jobs, parser.parse_args().results, jobs=1):
        print(json.dumps(row))


if __name__ == "__main__":
    main()
