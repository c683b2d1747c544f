"""BC, TD3+BC and IQL on Pendulum data of mixed quality. Run it again to finish a stopped run.

It records the data under "rlkit-benchmark/" in Minari's folder, and adds to pendulum.json.
"""

import json
from pathlib import Path
from statistics import fmean

import minari
import torch
from rlkit_offline import record

from rlkit.hub import recipe

ENV, SEEDS, EPISODES, ONLINE_STEPS = "Pendulum-v1", (1, 2, 3), 100, 5_000
SAC, RANDOM, MIXED = (f"rlkit-benchmark/pendulum-{name}-v0" for name in ("sac", "random", "mixed"))
RESULTS = Path(__file__).with_suffix(".json")
#: Each row's agent, its changes to the recipe, and whether it then goes online.
ROWS = {
    "BC": ("bc", {}, False),
    "IQL": ("iql", {}, True),
    "TD3+BC": ("td3_bc", {}, True),
    "TD3+BC, alpha=2.5": ("td3_bc", {"alpha": 2.5}, False),
    "IQL, random half": ("iql", {"dataset": RANDOM}, True),
}


def mixed_data() -> minari.MinariDataset:
    """The first 50 episodes of a SAC agent's training, and 50 of random actions."""
    have = minari.list_local_datasets()
    if SAC not in have:
        logger = {"name": "minari", "dataset": SAC}
        recipe("sac", ENV).lasting(10_000).build(logger=logger).train(10_000)
    if RANDOM not in have:
        record("random", RANDOM, 50, env=ENV)
    if MIXED not in have:
        minari.combine_datasets([minari.load_dataset(name) for name in (SAC, RANDOM)], MIXED)
    data = minari.load_dataset(MIXED)
    if len(data) != 100:
        raise SystemExit(f"Recording was cut short. Run: minari delete {SAC} {MIXED}")
    return data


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
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name, data in (("data", mixed_data()), ("random half", minari.load_dataset(RANDOM))):
        results[name] = round(fmean(float(episode.rewards.sum()) for episode in data), 1)
        print(name, results[name])
    for row in ROWS:
        for seed in SEEDS:
            if str(seed) not in results.setdefault(row, {}):
                results[row][str(seed)] = measure(row, seed)
                RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        print(row, results[row], flush=True)


if __name__ == "__main__":
    main()
