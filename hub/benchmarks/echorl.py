"""Steps and seconds to a threshold: EchoRL, each of its modules alone, and three controls.

Every contender tries the same settings on the tuning seeds, and its best then runs on other seeds.
Finished runs are kept and not run again. echorl_report.py makes the tables and the plots.

    python hub/benchmarks/echorl.py [TASK ...] [--arms ARM ...] [--jobs 2] [--results FILE]
"""

import math
import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from echorl_tasks import ARMS, FINAL_SEEDS, REPLAYING, SETTINGS, TASKS, TUNING_SEEDS, make_agent
from experiments import Row, parse_with, parser_for, select

from rlkit.benchmark import read_rows, run_jobs


def run(task: str, arm: str, setting: dict[str, Any], seed: int) -> Row:
    """Trains until the task is solved. The seconds leave out the evaluations."""
    spec, curve, seconds, score = TASKS[task], [], 0.0, -math.inf
    with make_agent(spec, arm, seed, **setting) as agent:
        while score < spec.threshold and agent.steps < spec.budget:
            start = time.perf_counter()
            agent.train(spec.every, progress=False)
            seconds += time.perf_counter() - start
            episodes = 1_000_000 * seed + agent.steps  # new ones each time
            score = agent.eval(spec.episodes, deterministic=spec.greedy, seed=episodes).mean_return
            curve.append(float(f"{score:.3g}"))
        agent.storage.close()
    solved = score >= spec.threshold
    return {"solved": solved, "steps": agent.steps, "seconds": round(seconds, 1), "curve": curve}


def settings(rows: list[Row], task: str, arm: str) -> list[dict[str, Any]]:
    """Those that all try, then the best of them with the number of rounds that it lacks.

    Replay brings two rounds by default, and the others may gain from them too.
    """
    rounds = 1 if arm in REPLAYING else 2
    return [*SETTINGS, _best(SETTINGS, rows, task, arm) | {"num_rounds": rounds}]


def best_setting(rows: list[Row], task: str, arm: str) -> dict[str, Any]:
    return _best(settings(rows, task, arm), rows, task, arm)


def _best(among: list[dict[str, Any]], rows: list[Row], task: str, arm: str) -> dict[str, Any]:
    """The fewest steps on the tuning seeds; among those that never solve it, the best return."""

    def cost(setting: dict[str, Any]) -> tuple[float, float]:
        runs = select(rows, task=task, arm=arm, setting=setting)
        runs = [row for row in runs if row["seed"] in TUNING_SEEDS]
        return fmean(row["steps"] for row in runs), -fmean(fmean(row["curve"]) for row in runs)

    return min(among, key=cost)


def main() -> None:
    parser = parser_for(__doc__, "echorl")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--tune-only", action="store_true", help="the part that is not timed")
    args = parse_with(parser, "tasks", TASKS)
    pairs = [{"task": task, "arm": arm} for task in args.tasks for arm in args.arms]

    def tune(pairs: list[Row], seeds: Sequence[int]) -> list[Row]:
        jobs = [p | {"setting": s, "seed": n} for p in pairs for s in SETTINGS for n in seeds]
        run_jobs(run, jobs, args.results, jobs=args.jobs)
        return read_rows(args.results)

    # A contender that no setting takes to the threshold on the first two seeds gets fewer runs.
    rows = tune(pairs, TUNING_SEEDS[:2])
    rows = [row for row in rows if row["seed"] in TUNING_SEEDS[:2] and row["setting"] in SETTINGS]
    hopeful = [pair for pair in pairs if select(rows, **pair, solved=True)]
    rows = tune(hopeful, TUNING_SEEDS)
    jobs = [
        pair | {"setting": settings(rows, **pair)[-1], "seed": seed}
        for pair in pairs
        for seed in TUNING_SEEDS[: None if pair in hopeful else 2]
    ]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    rows = read_rows(args.results)
    finals = [
        pair | {"setting": best_setting(rows, **pair), "seed": seed}
        for seed in (() if args.tune_only else FINAL_SEEDS)
        for pair in pairs
        if pair in hopeful or seed in FINAL_SEEDS[:5]
    ]
    run_jobs(run, finals, args.results, jobs=args.jobs)


if __name__ == "__main__":
    main()
