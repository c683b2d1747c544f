"""What asynchronous collection and bandwidth-aware scheduling are worth, with PPO on CartPole.

`tail`: 32 envs whose steps take 2 ms, but 50 ms one time in twenty. Asynchronous collection
against stepping them together in as many workers. Sleeping does not change what is learned in
step, so that run is timed for its first steps only, and its return comes from a run without sleep.

`cost`: 16 envs, four at a time, of which half take 2 ms a step and half 20 ms.
`pay`: the same, and half of each kind pay four times the reward, which the agent can see.

Starting the workers is not timed. Finished runs are kept in the results file and not run again,
so after a change to the code, name a new file. The exit status is 1 if `tail` misses its target.

    python hub/benchmarks/asynchronous.py [CASE ...] [--seeds 5] [--scale 1]
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from experiments import Row, parse_with, parser_for, select

from rlkit.agent import PPO
from rlkit.benchmark import run_jobs

TARGET = 3.0
TAIL_STEPS, TIMED_IN_STEP, CHOICE_STEPS = 100_000, 8_192, 20_000
WAYS = {
    "tail": ("together", "bandwidth_aware"),
    "cost": ("fifo", "bandwidth_aware"),
    "pay": ("fifo", "bandwidth_aware"),
}


class HeavyTailed(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.delays = np.random.default_rng([seed, 1])  # apart from the env's own generator
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        time.sleep(0.05 if self.delays.random() < 1 / 20 else 0.002)
        return super().step(action)


class Unequal(gym.Wrapper):
    """Is one of four kinds by its seed, as envs have consecutive ones. It observes its pay."""

    def __init__(self, env: gym.Env, high_pay: float) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,), np.float32)
        self.high_pay = high_pay

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.seconds = 0.02 if seed % 2 else 0.002
            self.pay = np.float32(self.high_pay if seed // 2 % 2 else 1)
        obs, info = super().reset(seed=seed, options=options)
        return np.append(obs, self.pay), info

    def step(self, action: Any) -> Any:
        time.sleep(self.seconds)
        obs, reward, *rest = super().step(action)
        return np.append(obs, self.pay), reward * float(self.pay), *rest


def cartpole(wrapper: Callable[[gym.Env], gym.Env] | None = None) -> gym.Env:
    env = gym.make("CartPole-v1")
    return wrapper(env) if wrapper else env


def timed(agent: PPO, steps: int) -> Row:
    """Speeds over `steps`, after one batch that starts the workers."""

    def reward() -> float:
        return agent.scheduler.tracker.snapshot().total_reward if agent.scheduler else 0.0

    agent.train(1, progress=False)
    before, earned, start = agent.steps, reward(), time.perf_counter()
    metrics = agent.train(steps - before, progress=False)
    seconds = time.perf_counter() - start
    row = {"steps_per_second": (agent.steps - before) / seconds}
    if agent.scheduler:
        row["reward_per_second"] = (reward() - earned) / seconds
        row["share"] = metrics["min_env_share"] * agent.num_envs
        row |= {name: metrics[name] for name in ("max_wait", "episode_length")}
    return row


def tail(way: str, seed: int, scale: float) -> Row:
    make = partial(PPO, eval_env=cartpole, num_envs=32, num_steps=32, seed=seed)
    slow, steps = partial(cartpole, HeavyTailed), round(scale * TAIL_STEPS)
    if way == "together":
        with make(slow, num_workers=32) as agent:
            row = {**timed(agent, min(steps, TIMED_IN_STEP)), "share": 1.0}
        agent = make(cartpole)
        agent.train(steps, progress=False)
    else:
        with make(slow, scheduler=way) as agent:
            row = timed(agent, steps)
    return {**row, "return": agent.eval(50).mean_return}


def choice(high_pay: float, way: str, seed: int, scale: float) -> Row:
    env = partial(cartpole, partial(Unequal, high_pay=high_pay))
    options = {"num_envs": 16, "num_steps": 64, "normalize_reward": True, "seed": seed}
    with PPO(env, scheduler={"name": way, "max_concurrent": 4}, **options) as agent:
        return timed(agent, round(scale * CHOICE_STEPS))


RUNS = {"tail": tail, "cost": partial(choice, 1.0), "pay": partial(choice, 4.0)}


def run(case: str, way: str, seed: int, scale: float) -> Row:
    return RUNS[case](way, seed, scale)


def report(case: str, rows: list[Row]) -> bool:
    """Prints medians, with the range over seeds. Returns whether the target is met."""
    columns = {"steps_per_second": ",.0f", "return": ".0f", "share": ".2f"}
    if case != "tail":
        columns = {"reward_per_second": ",.0f", "share": ".2f", "max_wait": ".2f"}
        columns["episode_length"] = ".0f"
    titles = [name.replace("share", "smallest share / equal share") for name in columns]
    print(f"\n| {case} | {' | '.join(titles)} |\n|{'---|' * (len(columns) + 1)}")
    speeds = []
    for way in WAYS[case]:
        values = [[row[name] for row in select(rows, way=way)] for name in columns]
        cells = [
            f"{statistics.median(x):{form}} ({min(x):{form}} to {max(x):{form}})"
            for x, form in zip(values, columns.values(), strict=True)
        ]
        print(f"| {way} | {' | '.join(cells)} |")
        speeds.append(statistics.median(values[0]))
    ratio = speeds[1] / speeds[0]
    print(f"{ratio:.1f}×" + (f", target {TARGET:g}×" if case == "tail" else ""))
    return case != "tail" or ratio >= TARGET


def main() -> None:
    parser = parser_for(__doc__, "asynchronous", jobs=None)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the steps of a run")
    args = parse_with(parser, "cases", WAYS)
    if args.seeds < 1 or args.scale < 0.05:
        parser.error("--seeds must be at least 1, and --scale at least 0.05")
    met = True
    for case in args.cases:
        jobs = [
            {"case": case, "way": way, "seed": seed, "scale": args.scale}
            for seed in range(1, args.seeds + 1)
            for way in WAYS[case]
        ]
        met &= report(case, run_jobs(run, jobs, args.results, jobs=1))
    sys.exit(not met)


if __name__ == "__main__":
    main()
