"""BC, TD3+BC and IQL on Pendulum data of mixed quality. Run it again to finish a stopped run.

It records the data under "rlkit-benchmark/" in Minari's folder, and adds to pendulum.jsonl.
"""

import json
from pathlib import Path
from statistics import fmean

import minari
import torch
from rlkit_offline import record

from rlkit.benchmark import run_jobs
from rlkit.hub import recipe

ENV, SEEDS, EPISODES, ONLINE_STEPS = "Pendulum-v1", (1, 2, 3), 100, 5_000
SAC, RANDOM, MIXED = (f"rlkit-benchmark/pendulum-{name}-v0" for name in ("sac", "random", "mixed"))
RESULTS = Path(__file__).with_suffix(".jsonl")
DATA = {"data": MIXED, "random half": RANDOM}
#: Each row's agent, its changes to the recipe, and whether it then goes online.
ROWS = {
    "BC": ("bc", {}, False),
    "IQL": ("iql", {}, True),
    "TD3+BC": ("td3_bc", {}, True),
    "TD3+BC, alpha=2.5": ("td3_bc", {"alpha": 2.5}, False),
    "IQL, random half": ("iql", {"dataset": RANDOM}, True),
}


def record_data() -> None:
    """The first 50 episodes of a SAC agent's training, and 50 of random actions."""
    have = minari.list_local_datasets()
    if SAC not in have:
        logger = {"name": "minari", "dataset": SAC}
        recipe("sac", ENV).lasting(10_000).build(logger=logger).train(10_000)
    if RANDOM not in have:
        record("random", RANDOM, 50, env=ENV)
    if MIXED not in have:
        minari.combine_datasets([minari.load_dataset(name) for name in (SAC, RANDOM)], MIXED)
    if len(minari.load_dataset(MIXED)) != 100:
        raise SystemExit(f"Recording was cut short. Run: minari delete {SAC} {MIXED}")


def measure_data(row: str) -> dict[str, float]:
    data = minari.load_dataset(DATA[row])
    return {"mean_return": round(fmean(float(episode.rewards.sum()) for episode in data), 1)}


def measure(row: str, seed: int) -> dict[str, float]:
    name, changes, goes_online = ROWS[row]
    plan = recipe(name, ENV)
    with plan.build(seed=seed, **{"dataset": MIXED} | changes) as agent:
        agent.train(plan.steps)
        returns = {"offline": round(agent.eval(EPISODES).mean_return, 1)}
        if goes_online:
            agent.go_online().train(ONLINE_STEPS)
            returns["online"] = round(agent.eval(EPISODES).mean_return, 1)
    return returns


def main() -> None:
    torch.set_num_threads(1)
    record_data()
    data = run_jobs(measure_data, [{"row": row} for row in DATA], RESULTS, jobs=1)
    jobs = [{"row": row, "seed": seed} for row in ROWS for seed in SEEDS]
    for found in (*data, *run_jobs(measure, jobs, RESULTS, jobs=1)):
        print(json.dumps(found))


if __name__ == "__main__":
    main()
