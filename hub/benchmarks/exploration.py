"""Whether intrinsic rewards find a sparse reward that plain PPO misses.

Runs have the same PPO options, except a second control. Each ends with 100 episodes
on a separate env. Finished runs are kept and not run again, so after a change to the code, name a
new results file.

    python hub/benchmarks/exploration.py [STUDY ...] [--seeds 1 2 3] [--jobs 1] [--results FILE]
"""

import time
from statistics import fmean

from experiments import Row, parse_with, parser_for, select

from rlkit import hub
from rlkit.agent import PPO
from rlkit.benchmark import read_rows, run_jobs

SEEDS = (1, 2, 3)  # the options were chosen on seeds from 100 up
OPTIONS = {"num_envs": 16, "num_epochs": 4, "ent_coef": 0.01}
EVERY = 10_000  # steps between the points of a curve
SOLVED = 0.5
TASKS = {
    "3 rooms": ("MiniGrid-MultiRoom-N2-S4-v0", {"minNumRooms": 3, "maxNumRooms": 3}),
    "4 rooms": ("MiniGrid-MultiRoom-N4-S5-v1", {}),
    "6 rooms": ("MiniGrid-MultiRoom-N4-S5-v0", {}),  # in spite of its name
}
SINGLE = "icm rnd re3 ride ngu pseudo_counts e3b disagreement girm rise revd".split()  # noqa: SIM905
COUNTS = {"name": "pseudo_counts", "weight": 0.005}
EACH = [{"name": name, "weight": 0.002} for name in SINGLE]
MIXTURE = {"name": "mixture", "members": [{"name": n, "weight": 0.001} for n in ("e3b", "rnd")]}


def case(
    task: str, reward: Row | None, steps: int, pretraining: int = 0, recipe: str | None = None
) -> Row:
    """With `pretraining` steps, the bonus is for those alone, and the task's reward follows.

    With `recipe`, the options are the hub's for that task.
    """
    job = {"task": task, "reward": reward, "pretraining": pretraining, "steps": steps}
    return job | {"recipe": recipe}


STUDIES = {
    "sparse": [
        case(task, reward, 400_000, recipe=recipe)
        for task in ("6 rooms", "4 rooms")
        for reward, recipe in ((None, None), (None, "MiniGrid-KeyCorridorS3R1-v0"), (COUNTS, None))
    ],
    "pretraining": [
        case("6 rooms", None, 400_000),
        case("6 rooms", COUNTS | {"normalize": "standard"}, 100_000, pretraining=150_000),
        case("6 rooms", COUNTS, 100_000, pretraining=150_000),
    ],
    "every": [case("3 rooms", reward, 120_000) for reward in (None, *EACH, MIXTURE)],
}


def run(
    task: str, reward: Row | None, pretraining: int, steps: int, recipe: str | None, seed: int
) -> Row:
    env, env_kwargs = TASKS[task]
    began, row = time.process_time(), {}
    options = hub.recipe("ppo", recipe).lasting(steps).arguments if recipe else OPTIONS
    options = options | {"reward": reward, "pretraining": pretraining > 0}
    agent = PPO(env, env_kwargs=env_kwargs, seed=seed, **options)
    if pretraining:
        agent.train(pretraining, progress=False)
        agent = agent.finetune()
        row["pretrained"] = round(agent.eval(100, deterministic=False).mean_return, 3)
    curve = [agent.train(EVERY, progress=False)["episode_return"] for _ in range(steps // EVERY)]
    return row | {
        "curve": [round(point, 3) for point in curve],
        "sampled": round(agent.eval(100, deterministic=False).mean_return, 3),
        "best": round(agent.eval(100).mean_return, 3),
        "cpu_seconds": round(time.process_time() - began),
    }


def first_solved(row: Row) -> str:
    """When the mean return of the last 100 training episodes first passed `SOLVED`."""
    points = enumerate(row["curve"], 1)
    return next((f"{n * EVERY // 1000}k" for n, point in points if point > SOLVED), "never")


def report(cases: list[Row], rows: list[Row]) -> None:
    print("\n| Task | Bonus | Steps | Return | By seed | Best actions | Passes 0.5 at | CPU |")
    print("|---|---|---|---|---|---|---|---|")
    for wanted in cases:
        if not (runs := sorted(select(rows, **wanted), key=lambda row: row["seed"])):
            continue
        reward, steps = wanted["reward"] or {"name": "none"}, f"{wanted['steps'] // 1000}k"
        cells = [
            wanted["task"],
            ", ".join(reward[key] for key in ("name", "normalize") if key in reward)
            + (", a recipe's options" if wanted["recipe"] else ""),
            f"{wanted['pretraining'] // 1000}k + {steps}" if wanted["pretraining"] else steps,
            f"{fmean(row['sampled'] for row in runs):.2f}",
            ", ".join(f"{row['sampled']:.2f}" for row in runs),
            f"{fmean(row['best'] for row in runs):.2f}",
            ", ".join(map(first_solved, runs)),
            f"{fmean(row['cpu_seconds'] for row in runs):.0f} s",
        ]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = parser_for(__doc__, "exploration", jobs=1)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    args = parse_with(parser, "studies", STUDIES)
    for study in args.studies:
        jobs = [wanted | {"seed": seed} for seed in args.seeds for wanted in STUDIES[study]]
        run_jobs(run, jobs, args.results, jobs=args.jobs)
        report(
            STUDIES[study], [row for row in read_rows(args.results) if row["seed"] in args.seeds]
        )


if __name__ == "__main__":
    main()
