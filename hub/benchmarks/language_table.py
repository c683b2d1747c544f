"""EchoRL and its baselines on a small fixed slice of each text task, with one backbone.

An agent that learns takes its hub recipe, with rollouts of 8 steps, until the model has computed
`--tokens` tokens. Every agent then plays the same few episodes of the test split, cut short to fit
a CPU. ETPS is for a second of CPU time, as two cells run at once.
Finished cells are kept and not run again.

    python hub/benchmarks/language_table.py [PATTERN ...] [--model NAME] [--tokens N]
"""

import sys
import time
from typing import Any

from experiments import Row, parser_for, select

import rlkit
from rlkit.benchmark import read_rows, run_jobs
from rlkit.common.seeding import derive_seed
from rlkit.env.layers import EVALUATION_OPTIONS
from rlkit.hub.cookbook import find_recipe
from rlkit.language.tasks.catalog import create

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 15_000
THOUGHT_TOKENS = 16
TEST_SEED = 10_000
_MOVES = ["turn left", "turn right", "go forward"]
#: Each task's episodes, the most tokens in a reply, and its options.
TASKS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "BabyAI-GoToLocalS5N2-v0": (8, 24, {"actions": _MOVES, "max_steps": 10, "history": 0}),
    "MiniGrid-Empty-Random-5x5-v0": (8, 24, {"actions": _MOVES, "max_steps": 10, "history": 0}),
    "cruxeval-output": (16, 32, {}),
    "cruxeval-input": (16, 32, {}),
    "cruxeval-repair": (16, 32, {}),
    "textworld": (4, 24, {"max_steps": 8, "quest_length": 2, "games": 8}),
    "webshop": (4, 24, {"max_steps": 6}),
    "alfworld": (4, 24, {"max_steps": 10}),
    "arc": (4, 48, {"max_steps": 2, "max_cells": 100}),
}
_SMALL = {"num_envs": 2, "num_steps": 4, "batch_size": 8}
AGENTS: dict[str, dict[str, Any]] = {
    "echorl": _SMALL,
    "react": {},
    "tot": {"policy": {"thought_tokens": THOUGHT_TOKENS}},
    "rlhf": _SMALL,
    "rlaif": {**_SMALL, "labels_per_rollout": 1, "judge_chars": 800},
    "impala": _SMALL,
}


def prepare(task: str) -> None:
    """Generates the test episodes' puzzles and games, which the first agent would pay for."""
    episodes, _, options = TASKS[task]
    first = derive_seed(TEST_SEED, "evaluation")
    with create(task, **options) as env:
        for seed in range(first, first + episodes):
            env.reset(seed=seed, options=env.metadata[EVALUATION_OPTIONS])


def run(task: str, agent: str, model: str, tokens: int) -> Row:
    episodes, max_tokens, options = TASKS[task]
    env, recipe = f"text/{task}", find_recipe(agent, "text/*")
    arguments = (recipe.arguments if recipe else {}) | AGENTS[agent]
    arguments.pop("save_every", None)
    arguments |= {"backbone": {"name": "local", "model": model}, "env_kwargs": options}
    arguments["distribution"] = {"max_tokens": max_tokens + THOUGHT_TOKENS * (agent == "react")}
    with rlkit.registry.get("agent", agent)(env, **arguments) as player:
        usage = player.backbone.usage
        player.backbone.embed([0])  # loads the weights, which is no part of any figure
        metrics: dict[str, float] = {}
        if recipe:  # a callback ends training by returning False
            metrics = player.train(
                10**9, progress=False, callbacks=lambda _: usage.computed_tokens < tokens
            )
            if not player.updates:
                raise RuntimeError(f"{tokens:,} tokens were used up before the first update")
        trained = {"train_steps": player.steps, "train_tokens": usage.computed_tokens}
        trained |= {"updates": player.updates}
        trained |= {key: metrics[key] for key in metrics if key.endswith("_pairs")}
        player.backbone.weights_changed()  # so that every agent starts with an empty cache
        prepare(task)
        started = time.process_time()
        result = player.eval(episodes, seed=TEST_SEED)
        seconds = time.process_time() - started
    used = {**result.usage, "seconds": seconds, "etps": result.usage["tokens_served"] / seconds}
    figures = {key: float(f"{value:.4g}") for key, value in used.items()}
    figures |= {"return": round(result.mean_return, 3), "length": float(result.lengths.mean())}
    return {**trained, "successes": round(result.success_rate * episodes), **figures}


def report(rows: list[Row]) -> None:
    headings = ["Task", "Agent", "Steps trained (pairs)", "Success@1", "Return", "Steps"]
    headings += ["Invalid", "ETPS", "Tokens computed", "KV reuse", "Tokens a success", "η_bw"]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for task, (episodes, _, _) in TASKS.items():
        for row in (row for agent in AGENTS for row in select(rows, task=task, agent=agent)):
            each = row.get("tokens_per_success")
            pairs = row.get("simulated_pairs", row.get("model_labelled_pairs"))
            trained = f"{row['train_steps']}" + ("" if pairs is None else f" ({pairs:.0f})")
            print(
                f"| {task} | {row['agent']} | {trained} | {row['successes']}/{episodes} "
                f"| {row['return']:.2f} | {row['length']:.1f} | {row['invalid_actions']:.0f} "
                f"| {row['etps']:,.0f} | {row['tokens_computed']:,.0f} | {row['kv_reuse']:.0%} "
                f"| {f'{each:,.0f}' if each else ''} | {row['eta_bw']:.2g} |"
            )


def main() -> int:
    parser = parser_for(__doc__, "language_table")
    parser.add_argument("patterns", nargs="*", help="parts of TASK/AGENT; by default all cells")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--tokens", type=int, default=TOKENS, help="for each agent's training")
    args = parser.parse_args()
    setting = {"model": args.model, "tokens": args.tokens}
    jobs = [
        {"task": task, "agent": agent, **setting}
        for task in TASKS
        for agent in AGENTS
        if any(part in f"{task}/{agent}" for part in args.patterns or [""])
    ]
    if not jobs:
        parser.error(f"no cell matches {' or '.join(args.patterns)}")
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    report(select(read_rows(args.results), **setting))
    return 0


if __name__ == "__main__":
    sys.exit(main())
