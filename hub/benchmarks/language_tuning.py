"""Whether soft tokens and LoRA learn on a real model, and use what the model knows.

The task is to send a word left if it is an animal, and right if it is a food. Nothing but the
reward tells that rule, and the test words are never trained on, so an agent without a model stays
at chance on them. Finished runs are kept and not run again.

    python hub/benchmarks/language_tuning.py [ARM ...] [--seeds 1 2 3] [--results FILE]
"""

import statistics
import sys
import time
from typing import Any

from experiments import Row, parse_with, parser_for, select

from rlkit.agent import PPO
from rlkit.benchmark import read_rows, run_jobs
from rlkit.language.tasks import Outcome, Scene, TextEnv

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STEPS = 256
SEEDS = (1, 2, 3)  # the settings were chosen on seed 100
#: Model-labelled. Every other word is for the test split.
WORDS = {
    "left": "dog cat horse lion tiger bear wolf fox mouse monkey elephant giraffe zebra snake frog "
    "eagle owl whale dolphin spider camel donkey leopard panda otter beaver hawk crow lizard "
    "turtle gorilla squirrel",
    "right": "bread cheese rice pasta pizza soup cake butter apple banana carrot potato salad "
    "sandwich cookie noodles yogurt pancake onion tomato cereal muffin pudding biscuit waffle "
    "porridge lettuce mango pie toast chocolate omelette",
}
ARMS: dict[str, dict[str, Any]] = {
    "soft-tokens": {"policy": {"name": "soft_plan"}},
    "lora": {"policy": {"name": "soft_plan", "plan_tokens": 0, "lora_rank": 8}},
    "no-model": {"policy": "chooser", "encoder": "words"},
}
SETTINGS = {"num_envs": 16, "num_steps": 1, "num_epochs": 2, "batch_size": 16, "lr": 1e-3}


class Sorting(TextEnv):
    def __init__(self, split: str | None = None) -> None:
        super().__init__(max_steps=1, history=0, split=split)

    def count(self, split: str) -> int:
        return len(self.words(split))

    def words(self, split: str) -> list[tuple[str, str]]:
        start = self.splits.index(split)
        return [(word, side) for side, text in WORDS.items() for word in text.split()[start::2]]

    def begin(self, split: str, number: int) -> Scene:
        word, self.side = self.words(split)[number]
        return Scene("Sort the word.", word, list(WORDS))

    def respond(self, action: str) -> Outcome:
        return Outcome("", reward=action == self.side, done=True, success=action == self.side)


def run(arm: str, steps: int, seed: int) -> Row:
    backbone = {"name": "local", "model": MODEL}
    with PPO(Sorting, backbone=backbone, seed=seed, **SETTINGS | ARMS[arm]) as agent:
        words = Sorting().count("test")  # consecutive episodes play each of them once
        before, started = agent.eval(words), time.process_time()
        metrics = agent.train(steps, progress=False)
        seconds = time.process_time() - started
        after = agent.eval(words)
    return {
        "before": before.success_rate,
        "training": metrics["success_rate"],
        "after": after.success_rate,
        "seconds": round(seconds),
    }


def report(rows: list[Row]) -> None:
    print(
        "| Arm | Untrained | Training words | Test words, by seed | Seconds |\n" + "|---" * 5 + "|"
    )
    for arm in ARMS:
        if runs := sorted(select(rows, arm=arm), key=lambda row: row["seed"]):
            before, training, seconds = (
                statistics.fmean(row[key] for row in runs)
                for key in ("before", "training", "seconds")
            )
            each = ", ".join(f"{row['after']:.0%}" for row in runs)
            print(f"| {arm} | {before:.0%} | {training:.0%} | {each} | {seconds:.0f} |")


def main() -> int:
    parser = parser_for(__doc__, "language_tuning")
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS)
    args = parse_with(parser, "arms", ARMS)
    jobs = [{"arm": a, "steps": STEPS, "seed": s} for a in args.arms for s in args.seeds]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    report(read_rows(args.results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
