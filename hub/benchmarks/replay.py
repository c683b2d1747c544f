"""Replay's speed beside cpprb and Tianshou, its memory per frame stack, and its cost as it fills.

    python hub/benchmarks/replay.py [speed] [memory] [filling] [--rounds N]

Contenders take turns in one process, through their public APIs, and each figure is the median over
the rounds. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
from gymnasium import spaces

from rlkit.xploit.storage import HotColdReplay, PrioritizedReplay, UniformReplay

CAPACITY, ENVS, BATCH, OBS, ACTION = 2**20, 64, 256, 17, 6
ALPHA, BETA = 0.6, 0.4
SPEEDUP, MOST_BYTES = 4.0, 7200
STEPS = 300  # in a round

Step = dict[str, np.ndarray]


class Contender(NamedTuple):
    add: Callable[[Step], Any]
    sample: Callable[[], Any]  # returns the index of the batch
    update: Callable[[Any, np.ndarray], Any]


def make_steps(count: int = 256) -> list[Step]:
    """A loop of steps in which each env's observations follow on, and 1% end an episode."""
    rng = np.random.default_rng(0)
    obs = rng.standard_normal((count, ENVS, OBS), np.float32)
    return [
        {
            "obs": obs[t],
            "action": rng.random((ENVS, ACTION), np.float32),
            "reward": rng.random(ENVS, np.float32),
            "next_obs": obs[(t + 1) % count],
            "terminated": rng.random(ENVS) < 0.01,
            "truncated": np.zeros(ENVS, bool),
        }
        for t in range(count)
    ]


def ours(replay: UniformReplay | PrioritizedReplay | HotColdReplay) -> Contender:
    replay.build(spaces.Box(-np.inf, np.inf, (OBS,)), spaces.Box(-1, 1, (ACTION,)), num_envs=ENVS)
    return Contender(
        lambda step: replay.add(**step),
        lambda: replay.sample(BATCH).index,
        (lambda index, priority: None) if isinstance(replay, UniformReplay) else replay.update,
    )


def cpprb() -> Contender:
    from cpprb import PrioritizedReplayBuffer

    shapes = {"obs": OBS, "action": ACTION, "reward": 1, "next_obs": OBS, "terminated": 1}
    fields = {name: {"shape": shape} for name, shape in shapes.items()}
    buffer = PrioritizedReplayBuffer(CAPACITY, fields, alpha=ALPHA)
    return Contender(
        lambda step: buffer.add(**step),  # it passes over `truncated`
        lambda: buffer.sample(BATCH, BETA)["indexes"],
        buffer.update_priorities,
    )


def tianshou() -> Contender:
    from tianshou.data import Batch, PrioritizedVectorReplayBuffer

    buffer = PrioritizedVectorReplayBuffer(CAPACITY, ENVS, alpha=ALPHA, beta=BETA)
    names = {"action": "act", "reward": "rew", "next_obs": "obs_next"}
    batches: dict[int, Batch] = {}  # made once, so that only the buffer is timed

    def add(step: Step) -> None:
        if id(step) not in batches:
            batches[id(step)] = Batch({names.get(key, key): value for key, value in step.items()})
        buffer.add(batches[id(step)])

    return Contender(add, lambda: buffer.sample(BATCH)[1], buffer.update_weight)


def fill(contender: Contender, steps: list[Step], rows: int) -> Contender:
    for t in range(rows // ENVS):
        contender.add(steps[t % len(steps)])
    return contender


def race(contenders: dict[str, Contender], steps: list[Step], rounds: int) -> dict[str, np.ndarray]:
    """For each contender, the µs of add, sample, update and all three. One round is a warm-up."""
    priorities = np.random.default_rng(1).exponential(size=(STEPS, BATCH))
    seconds = {name: np.zeros((rounds + 1, 4)) for name in contenders}
    for turn in range(rounds + 1):
        for name, (add, sample, update) in contenders.items():
            marks = []
            for t, priority in enumerate(priorities):
                start = time.perf_counter()
                add(steps[t % len(steps)])
                added = time.perf_counter()
                index = sample()
                sampled = time.perf_counter()
                update(index, priority)
                marks.append((start, added, sampled, time.perf_counter()))
            spent = np.diff(marks).mean(axis=0)
            seconds[name][turn] = *spent, spent.sum()
    return {name: 1e6 * np.median(times[1:], axis=0) for name, times in seconds.items()}


def speed(rounds: int) -> bool:
    steps = make_steps()
    contenders = {
        "rlkit": ours(PrioritizedReplay(CAPACITY, alpha=ALPHA, beta=BETA)),
        "cpprb": cpprb(),
        "Tianshou": tianshou(),
    }
    times = race({name: fill(c, steps, CAPACITY) for name, c in contenders.items()}, steps, rounds)
    speedup = np.minimum(times["cpprb"], times["Tianshou"]) / times["rlkit"]
    print("Prioritized replay, full at 2^20, µs a call")
    print_table(["add 64", "sample 256", "update 256", "all"], times | {"× fastest peer": speedup})
    return verdict(f"at least {SPEEDUP:g}× over all", speedup[-1] >= SPEEDUP)


def memory(rows: int = 100_000, envs: int = 8, episode: int = 1000) -> bool:
    """How much the process grows, replay and all. Episodes start on padded stacks."""
    rng, process = np.random.default_rng(0), psutil.Process()
    space = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action, reward, no = np.zeros(envs, np.int64), np.zeros(envs, np.float32), np.zeros(envs, bool)
    before = process.memory_info().rss
    replay = PrioritizedReplay(frame_stack=4).build(space, spaces.Discrete(6), num_envs=envs)
    for t in range(rows // envs):
        if t % episode == 0:
            obs = rng.integers(256, size=(envs, 1, 84, 84), dtype=np.uint8).repeat(4, axis=1)
        frame = rng.integers(256, size=(envs, 1, 84, 84), dtype=np.uint8)
        next_obs = np.concatenate([obs[:, 1:], frame], axis=1)
        replay.add(obs, action, reward, next_obs, no | (t % episode == episode - 1), no)
        obs = next_obs
    each = (process.memory_info().rss - before) / len(replay)
    print(f"Process memory per 4×84×84 transition, over {len(replay):,}: {each:,.0f} bytes")
    return verdict(f"at most {MOST_BYTES:,}", each <= MOST_BYTES)


def filling(rounds: int) -> bool:
    """Full replays of three sizes. Smaller ones would only show the processor's caches."""
    steps, sizes, table = make_steps(), [CAPACITY // 8, CAPACITY // 2, CAPACITY], {}
    makers = {
        "uniform": lambda size: UniformReplay(size),
        "prioritized": lambda size: PrioritizedReplay(size),
        "hot_cold, 7/8 cold": lambda size: HotColdReplay(size // 8, size - size // 8),
    }
    for name, make in makers.items():
        contenders = {str(size): fill(ours(make(size)), steps, size) for size in sizes}
        table[name] = np.array([times[-1] for times in race(contenders, steps, rounds).values()])
    print("µs for add 64, sample 256 and update 256, by rows held")
    print_table([f"{size:,}" for size in sizes], table)
    flat = all(times[-1] <= 1.5 * times[0] for times in table.values())
    return verdict("8× the rows take at most 1.5× the time", flat)


def print_table(heads: list[str], rows: dict[str, np.ndarray]) -> None:
    print(" " * 20 + "".join(f"{head:>12}" for head in heads))
    for name, values in rows.items():
        print(f"{name:20}" + "".join(f"{value:12.1f}" for value in values))


def verdict(target: str, met: bool) -> bool:
    print(f"Target, {target}: {'met' if met else 'MISSED'}\n")
    return met


def main() -> int:
    # Memory comes first, on a fresh heap, and needs no rounds.
    cases = {"memory": lambda rounds: memory(), "speed": speed, "filling": filling}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    if not set(args.cases) <= set(cases) or args.rounds < 1:
        parser.error(f"cases are {', '.join(cases)}, and --rounds is at least 1")
    torch.set_num_threads(1)
    met = [run(args.rounds) for name, run in cases.items() if name in (args.cases or cases)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
