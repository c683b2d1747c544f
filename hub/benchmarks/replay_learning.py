"""Whether HotColdReplay learns as well as uniform replay, with default options.

Each run is evaluated ten times on ten episodes. Its score is the mean of those evaluations, so it
rewards learning early and staying good. Finished runs are kept and not run again.

    python hub/benchmarks/replay_learning.py [--jobs 2] [--results FILE]
"""

import numpy as np
from experiments import Row, difference, parser_for, select

import rlkit
from rlkit.benchmark import read_rows, run_jobs

SEEDS = range(1, 6)
CASES = {
    "dqn-cartpole": ("dqn", "CartPole-v1", 60_000),
    "dqn-lunarlander": ("dqn", "LunarLander-v3", 100_000),
    "sac-pendulum": ("sac", "Pendulum-v1", 8_000),
}
STORAGES = ("uniform", "hot_cold", "mostly cold")


def run(case: str, storage: str, seed: int) -> Row:
    name, env, steps = CASES[case]
    # With a tenth of the run hot, half of the data is cold after a fifth of it.
    module = {"name": "hot_cold", "hot_capacity": steps // 10} if "mostly" in storage else storage
    agent, curve = rlkit.registry.get("agent", name)(env, seed=seed, storage=module), []
    for _ in range(10):
        agent.train(steps // 10, progress=False)
        curve.append(round(agent.eval(10).mean_return, 1))
    agent.storage.close()
    return {"curve": curve}


def report(rows: list[Row]) -> None:
    print("| Case | Storage | Seeds | Mean over the run | Minus uniform (95%) | At the end |")
    print("|---|---|---|---|---|---|")
    for case in CASES:
        uniform = [np.mean(row["curve"]) for row in select(rows, case=case, storage="uniform")]
        for storage in STORAGES if uniform else ():
            if curves := [row["curve"] for row in select(rows, case=case, storage=storage)]:
                scores, last = np.mean(curves, 1), np.mean(curves, 0)[-1]
                gain = "{:+.0f} ({:+.0f} to {:+.0f})".format(*difference(scores, uniform))
                cells = (
                    case,
                    storage,
                    len(scores),
                    round(scores.mean()),
                    gain * (storage != "uniform"),
                )
                print("|", " | ".join(map(str, (*cells, round(last)))), "|")


if __name__ == "__main__":
    parser = parser_for(__doc__, "replay_learning")
    args = parser.parse_args()
    jobs = [{"case": c, "storage": s, "seed": n} for n in SEEDS for c in CASES for s in STORAGES]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    report(read_rows(args.results))
