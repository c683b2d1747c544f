"""Trains each planner on `recall` with one recipe, and plays S5's exported file too.

It skips the runs that its results file already has.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from rlkit_s5 import Recall

import rlkit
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


def measure(agent_name: str, planner: str, seed: int) -> dict[str, float]:
    changes = {
        "s5": {},
        "recurrent": {"planner": make_module("planner", {"name": "recurrent", "span": 32})},
        "latent": {"planner": "latent"},
        "none": {"planner": None},
    }
    recipe = rlkit.hub.recipe(agent_name, "recall")
    with recipe.build(seed=seed, **changes[planner]) as agent:
        start = time.process_time()
        agent.train(recipe.steps, progress=False)
        found = {"steps": agent.steps, "cpu_seconds": round(time.process_time() - start, 1)}
        found["success"] = success_rate(agent)
        if planner == "s5":
            with tempfile.TemporaryDirectory() as folder:
                file = agent.export(Path(folder, "policy.onnx"))
                found["onnx_success"] = success_rate(rlkit.deploy.load(file))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    results = parser.parse_args().results
    torch.set_num_threads(1)
    results.touch()
    done = [json.loads(line) for line in results.read_text().splitlines()]
    for agent, planner in RUNS:
        for seed in SEEDS:
            run = {"agent": agent, "planner": planner, "seed": seed}
            if not any(run.items() <= row.items() for row in done):
                line = json.dumps(run | measure(agent, planner, seed))
                with results.open("a") as file:
                    print(line, file=file)
                print(line, flush=True)


if __name__ == "__main__":
    main()
