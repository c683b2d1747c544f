"""EchoRL with a real model on BabyAI-GoToLocalS5N2-v0 as text, and its controls.

Each arm is the hub's recipe with one change. Success is over episodes of the test split, before
training (sampling its actions) and after (with its likeliest ones). Finished runs are kept and not
run again. The exit status is 1 if a seed of the recipe itself ends under 90%.

    python hub/benchmarks/language_learning.py [ARM ...] [--seeds 1 2 3] [--results FILE]
"""

import statistics
import sys
import time
from typing import Any

import gymnasium as gym
from experiments import Row, parse_with, parser_for, select

import rlkit.hub
from rlkit.benchmark import read_rows, run_jobs

ENV = "text/BabyAI-GoToLocalS5N2-v0"
SEEDS = (1, 2, 3)  # the recipe was chosen on seeds from 100 up
EPISODES = 500
TARGET = 0.9


class Blind(gym.ObservationWrapper):
    """Leaves the goal, and hides what the agent sees."""

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        return {**observation, "observation": "You see:"}


ARMS: dict[str, dict[str, Any]] = {
    "echorl": {},
    "no-planner": {"planner": None},
    "blind": {"wrappers": [Blind]},
    "no-model": {"encoder": {"name": "words", "task_words": 8}},
}


def run(arm: str, steps: int, seed: int) -> Row:
    recipe, test_seed = rlkit.hub.recipe("echorl", ENV).lasting(steps), 10_000 + seed
    del recipe.arguments["eval_every"], recipe.arguments["num_eval_episodes"]
    with recipe.build(seed=seed, **ARMS[arm]) as agent:
        before = agent.eval(EPISODES, deterministic=False, seed=test_seed)
        started = time.process_time()
        metrics = agent.train(steps, progress=False)
        seconds = time.process_time() - started
        after = agent.eval(EPISODES, seed=test_seed)
    return {
        "before": before.success_rate,
        "after": after.success_rate,
        "length": round(float(after.lengths.mean()), 2),
        "seconds": round(seconds),
        "tokens_computed": metrics["tokens_computed"],
        "kv_reuse": round(metrics["kv_reuse"], 3),
    }


def report(rows: list[Row]) -> bool:
    print("| Arm | Untrained | Trained, by seed | Steps an episode | Seconds | Tokens computed |")
    print("|---|---|---|---|---|---|")
    for arm in ARMS:
        if runs := sorted(select(rows, arm=arm), key=lambda row: row["seed"]):
            mean = {
                key: statistics.fmean(row[key] for row in runs) for key in runs[0].keys() - {"arm"}
            }
            each = ", ".join(f"{row['after']:.1%}" for row in runs)
            print(
                f"| {arm} | {mean['before']:.0%} | {each} | {mean['length']:.1f} | "
                f"{mean['seconds']:.0f} | {mean['tokens_computed']:,.0f} |"
            )
    return all(row["after"] >= TARGET for row in select(rows, arm="echorl"))


def main() -> int:
    parser = parser_for(__doc__, "language_learning")
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS)
    args = parse_with(parser, "arms", ARMS)
    steps = rlkit.hub.recipe("echorl", ENV).steps
    jobs = [{"arm": a, "steps": steps, "seed": s} for a in args.arms for s in args.seeds]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    return 0 if report(read_rows(args.results)) else 1


if __name__ == "__main__":
    sys.exit(main())
