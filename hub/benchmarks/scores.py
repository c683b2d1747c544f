"""The hub's recipes against the scores of RL Baselines3 Zoo, and against Stable-Baselines3.

Each run trains for the zoo's budget, and its last policy then plays 200 episodes. A case passes
if the interquartile mean (IQM) of its seeds is within 5% of the zoo's score, or is no lower than
that of Stable-Baselines3 with the zoo's settings. Finished runs are kept and not run again. The
exit status is 1 if a case misses.

    python hub/benchmarks/scores.py [PATTERN ...] [--peer] [--seeds 1 2 3] [--results FILE]
"""

import sys
import time

from experiments import Row, parser_for, select
from scipy.stats import trim_mean

import rlkit.hub
from rlkit.benchmark import read_rows, run_jobs

SEEDS = (1, 2, 3, 4, 5)  # the recipes were chosen on seeds from 100 up
EPISODES = 200
#: The zoo's scores, cheapest case first. Its LunarLander and Hopper are older versions.
ZOO = {
    ("ppo", "CartPole-v1"): 500,
    ("ppo", "Pendulum-v1"): -172,
    ("ppo", "MountainCarContinuous-v0"): 88.3,
    ("dqn", "CartPole-v1"): 500,
    ("a2c", "LunarLander-v3"): 156,
    ("a2c", "CartPole-v1"): 500,
    ("ddpg", "Pendulum-v1"): -152,
    ("td3", "Pendulum-v1"): -152,
    ("sac", "Pendulum-v1"): -157,
    ("dqn", "Acrobot-v1"): -76.6,
    ("dqn", "LunarLander-v3"): 154,
    ("dqn", "MountainCar-v0"): -100.8,
    ("a2c", "Acrobot-v1"): -83.4,
    ("a2c", "MountainCar-v0"): -111.3,
    ("a2c", "Pendulum-v1"): -163,
    ("ppo", "MountainCar-v0"): -110.4,
    ("ppo", "Acrobot-v1"): -73.5,
    ("ppo", "MiniGrid-DoorKey-5x5-v0"): 0.964,
    ("td3", "MountainCarContinuous-v0"): 93.5,
    ("sac", "MountainCarContinuous-v0"): 94.7,
    ("ppo", "LunarLander-v3"): 242,
    ("ppo", "MiniGrid-KeyCorridorS3R1-v0"): 0.949,
    ("ppo", "Hopper-v5"): 2410,
}


def run(library: str, agent: str, env: str, steps: int, seed: int) -> Row:
    started, test_seed = time.process_time(), 10_000 + 100 * seed
    if library == "sb3":
        import peer

        score = peer.train(agent, env, steps, seed)
        seconds, mean = time.process_time() - started, score(EPISODES, test_seed)
    else:
        with rlkit.hub.recipe(agent, env).build(seed=seed) as learner:
            learner.train(steps, progress=False)
            seconds = time.process_time() - started
            greedy = not env.startswith("MiniGrid")  # as in the zoo
            mean = learner.eval(EPISODES, deterministic=greedy, seed=test_seed).mean_return
    return {"return": round(mean, 3), "seconds": round(seconds)}


def iqm(runs: list[Row], key: str = "return") -> float:
    """With five runs, the mean of the middle three."""
    return float(trim_mean([row[key] for row in runs], 0.25))


def report(rows: list[Row]) -> bool:
    """Prints a table, and returns whether every case that was run passes."""
    print("| Task | Agent | Steps | Zoo | rlkit, IQM (range) | Seconds | SB3 here | Verdict |")
    print("|---|---|---|---|---|---|---|---|")
    passed = True
    for (agent, env), zoo in sorted(ZOO.items(), key=lambda case: case[0][::-1]):
        ours, theirs = (select(rows, library=x, agent=agent, env=env) for x in ("rlkit", "sb3"))
        if not ours:
            continue
        verdict = "missed"
        if iqm(ours) >= zoo - 0.05 * abs(zoo):
            verdict = "meets the zoo"
        elif len(theirs) >= len(ours) and iqm(ours) >= iqm(theirs):
            verdict = "meets SB3"
        passed &= verdict != "missed"
        cells = env, agent, f"{ours[0]['steps']:,}", f"{zoo:g}", _summary(ours)
        beside = f"{_summary(theirs)}, in {iqm(theirs, 'seconds'):,.0f} s" if theirs else ""
        print("|", " | ".join([*cells, f"{iqm(ours, 'seconds'):,.0f}", beside, verdict]), "|")
    return passed


def _summary(runs: list[Row]) -> str:
    returns = [row["return"] for row in runs]
    count = "" if len(runs) == len(SEEDS) else f", n = {len(runs)}"
    return f"{iqm(runs):.4g} ({min(returns):.4g} to {max(returns):.4g}{count})"


def main() -> int:
    parser = parser_for(__doc__, "scores")
    parser.add_argument("patterns", nargs="*", help="parts of AGENT/ENV; by default all cases")
    parser.add_argument("--peer", action="store_true", help="run SB3 too, where it has settings")
    parser.add_argument("--seeds", type=int, nargs="*", default=SEEDS)
    args = parser.parse_args()
    cases = [c for c in ZOO if any(part in "/".join(c) for part in args.patterns or [""])]
    if not cases:
        parser.error(f"no case matches {' or '.join(args.patterns)}")
    wanted = [("rlkit", *case) for case in cases]
    if args.peer:
        import peer

        wanted += [("sb3", *case) for case in cases if case in peer.SETTINGS]
    jobs = [
        {"library": x, "agent": a, "env": e, "steps": rlkit.hub.recipe(a, e).steps, "seed": seed}
        for x, a, e in wanted
        for seed in args.seeds
    ]
    run_jobs(run, jobs, args.results, jobs=args.jobs)
    return 0 if report(read_rows(args.results)) else 1


if __name__ == "__main__":
    sys.exit(main())
