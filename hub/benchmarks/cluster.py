"""Collection on a Ray cluster of two nodes, both on this machine.

`learning`: PPO's final return in one process, and with 4 actors.
`scaling`: steps a second from 1 to 8 actors, each with one env that waits 10 ms a step.
`cost`: the bytes of a row, and the learner's CPU time for one, with and without updates.

Starting the actors is not timed. Finished runs are kept in the results file and not run again, so
after a change to the code, name a new file. The exit status is 1 if `scaling` misses its target.

    .ci/loopback python hub/benchmarks/cluster.py [CASE ...] [--results FILE]
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
from experiments import RESULTS, Row
from ray.cluster_utils import Cluster

import rlkit
from rlkit.benchmark import run_jobs
from rlkit.common.schedules import Linear

TARGET = 0.8  # of linear
STEPS = 100_000
TASKS = {
    "CartPole-v1": {},
    "MiniGrid-DoorKey-5x5-v0": {"num_epochs": 4, "lr": Linear(1e-3, 0, steps=STEPS)},  # its recipe
}
#: The agent, its env, and the rows to time.
COSTS = [("ppo", "CartPole-v1", 51_200), ("echorl", "CartPole-v1", 10_240)]
COSTS += [("ppo", "MiniGrid-DoorKey-5x5-v0", 10_240), ("ppo", "ALE/Pong-v5", 2_048)]


class Waiting(gym.Wrapper):
    def step(self, action: Any) -> Any:
        time.sleep(0.01)
        return super().step(action)


def learning(env: str, actors: int, seed: int) -> Row:
    with rlkit.agent.PPO(env, num_actors=actors, seed=seed, **TASKS[env]) as agent:
        metrics = agent.train(STEPS, progress=False)
        return {"return": agent.eval(100).mean_return, "policy_lag": metrics.get("policy_lag", 0)}


def scaling(actors: int, inference_workers: int) -> Row:
    options = {"num_envs": actors, "num_inference_workers": inference_workers}
    with rlkit.agent.PPO("CartPole-v1", wrappers=[Waiting], num_actors=actors, **options) as agent:
        agent.train(actors, progress=False)
        rows, seconds, cpu, _ = timed(agent, 1_024 * actors)
    return {"steps_per_second": rows / seconds, "microseconds": 1e6 * cpu / rows}


def cost(agent: str, env: str, rows: int, learns: bool) -> Row:
    """An agent that does not learn only takes rows in, stores them and publishes weights."""
    cls = rlkit.registry.get("agent", agent)
    if not learns:
        cls = type(cls.__name__, (cls,), {"_learn": lambda self, rollout: None})
    workers = {"num_workers": 2} if agent == "echorl" else {}
    with cls(env, num_actors=2, **workers) as made:
        made.train(1_024, progress=False)
        rows, _, cpu, metrics = timed(made, rows)
        weights = sum(tensor.nbytes for tensor in made.actor.state_dict().values())
    return {
        "bytes": metrics["bytes_per_step"],
        "microseconds": 1e6 * cpu / rows,
        "weights": weights,
    }


def timed(agent: Any, steps: int) -> tuple[float, float, float, Row]:
    """The rows that actors made in those steps, the seconds, this process's CPU time, metrics."""
    made = agent.steps + agent.train(0)["backlog"]
    start, cpu = time.perf_counter(), time.process_time()
    metrics = agent.train(steps, progress=False)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    return agent.steps + metrics["backlog"] - made, seconds, cpu, metrics


def run(case: str, **how: Any) -> Row:
    return {"learning": learning, "scaling": scaling, "cost": cost}[case](**how)


def report_learning(results: Path) -> bool:
    print("\n| Task | One process | 4 actors |\n|---|---|---|")
    for env in TASKS:
        cells = []
        for actors in (0, 4):
            cases = [
                {"case": "learning", "env": env, "actors": actors, "seed": seed}
                for seed in range(1, 6)
            ]
            x = [row["return"] for row in run_jobs(run, cases, results, jobs=1)]
            cells.append(f"{statistics.median(x):.3g} ({min(x):.3g} to {max(x):.3g})")
        print(f"| {env} | {' | '.join(cells)} |")
    return True


def report_scaling(results: Path) -> bool:
    print("\n| Inference workers | Actors | Steps a second | Of linear | Learner's µs a row |")
    print("|---|---|---|---|---|")
    met = True
    for workers, counts in ((0, (1, 2, 4, 8)), (1, (1, 8))):
        cases = [{"case": "scaling", "actors": n, "inference_workers": workers} for n in counts]
        rows = run_jobs(run, cases, results, jobs=1)
        speeds = [row["steps_per_second"] for row in rows]
        for count, speed, row in zip(counts, speeds, rows, strict=True):
            share, cpu = speed / speeds[0] / count, row["microseconds"]
            print(f"| {workers} | {count} | {speed:.0f} | {share:.0%} | {cpu:.0f} |")
        met &= speeds[-1] >= TARGET * counts[-1] * speeds[0]
    return met


def report_cost(results: Path) -> bool:
    print("\n| Agent | Task | Bytes a row | Intake, µs | With updates, µs | Weights, kB |")
    print("|---|---|---|---|---|---|")
    for agent, env, rows in COSTS:
        case = {"case": "cost", "agent": agent, "env": env, "rows": rows}
        idle, busy = run_jobs(run, [case | {"learns": x} for x in (False, True)], results, jobs=1)
        figures = busy["bytes"], idle["microseconds"], busy["microseconds"], busy["weights"] / 1e3
        print(f"| {agent} | {env} | {' | '.join(f'{x:,.0f}' for x in figures)} |")
    return True


REPORTS = {"scaling": report_scaling, "cost": report_cost, "learning": report_learning}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(REPORTS)}; by default all")
    parser.add_argument("--results", type=Path, default=RESULTS / "cluster.jsonl")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(REPORTS):
        parser.error(f"there is no case {unknown.pop()}")
    if not os.environ.get("RLKIT_LOOPBACK"):
        parser.error("Ray would reach beyond this machine. Run this with .ci/loopback")
    cluster = Cluster()
    try:
        for head in ({"include_dashboard": False}, {}):
            cluster.add_node(num_cpus=8, node_ip_address="127.0.0.1", **head)
        os.environ["RAY_ADDRESS"] = cluster.address
        met = [REPORTS[case](args.results) for case in args.cases or REPORTS]
    finally:
        cluster.shutdown()
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
