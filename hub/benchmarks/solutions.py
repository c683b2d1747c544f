"""Proves the text tasks: each plays its own solution, and has to win every episode.

A finished split is kept in the results file and not played again, so after a change to the code,
name a new file. The exit status is 1 if an episode was lost, or a split could not be played.

    python hub/benchmarks/solutions.py [TASK ...] [--splits NAME ...] [--limit N] [--jobs 1]
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing

from experiments import Row, parse_with, parser_for, select

from rlkit import RlkitError
from rlkit.benchmark import read_rows, run_jobs
from rlkit.language import make_text_env
from rlkit.plugin.builtin import TEXT_TASKS


def play(task: str, split: str, episodes: int) -> Row:
    """Consecutive seeds give different tasks, in an order that mixes their kinds."""
    lost, steps = [], 0
    with closing(make_text_env(task, split=split)()) as env:
        for seed in range(episodes):
            number, over = env.reset(seed=seed)[1]["task"], False
            while not over:
                _, _, terminated, truncated, info = env.step(env.unwrapped.solution())
                steps, over = steps + 1, terminated or truncated
            if not info["is_success"]:
                lost.append(number)
        size = env.unwrapped.count(split)
    return {"of": size, "won": episodes - len(lost), "steps": steps, "lost": sorted(lost)}


def jobs_of(task: str, args: argparse.Namespace) -> Iterator[Row | str]:
    """A job for each split that is asked for, or the reason why it cannot be played."""
    try:
        env = make_text_env(task)().unwrapped
    except RlkitError as error:
        yield f"{task}: {error}"
        return
    with closing(env):
        splits = [split for split in env.splits if not args.splits or split in args.splits]
        if not splits:
            yield f"{task}: Its splits are {', '.join(env.splits)}."
        for split in splits:
            try:
                size = env.count(split)
            except RlkitError as error:
                yield f"{task}, {split}: {error}"
            else:
                yield {"task": task, "split": split, "episodes": min(size, args.limit or size)}


def main() -> None:
    parser = parser_for(__doc__, "solutions", jobs=1)
    parser.add_argument("--splits", nargs="+", help="by default all")
    parser.add_argument("--limit", type=int, help="the most episodes of each split")
    args = parse_with(parser, "tasks", TEXT_TASKS)
    if args.limit is not None and args.limit < 1:
        parser.error("--limit must be at least 1")
    found = [job for task in args.tasks for job in jobs_of(task, args)]
    jobs = [job for job in found if isinstance(job, dict)]
    run_jobs(play, jobs, args.results, jobs=args.jobs)

    rows = [select(read_rows(args.results), **job)[-1] for job in jobs]
    print("| Task | Split | Played | Won | Mean steps |\n|---|---|---|---|---|")
    for row in rows:
        played = row["episodes"]
        print(
            f"| {row['task']} | {row['split']} | {played:,} of {row['of']:,} "
            f"| {row['won'] / played:.1%} | {row['steps'] / played:.1f} |"
        )
    for reason in (job for job in found if isinstance(job, str)):
        print(f"Not played: {reason}", file=sys.stderr)
    sys.exit(len(jobs) < len(found) or any(row["lost"] for row in rows))


if __name__ == "__main__":
    main()
