"""What HotColdReplay costs: time per training step, and memory, disk and sampling time at scale.

    python hub/benchmarks/hot_cold.py [cost] [scale] [atari] [--rounds N] [--size FRACTION]

Contenders take turns, and a ratio is the median over the rounds. Each case has a process of its
own, whose peak memory includes Python and torch. The exit status is 1 if a target is missed.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from rlkit.agent import DQN, SAC
from rlkit.run.checkpoint import write_checkpoint
from rlkit.xploit.storage import HotColdReplay, UniformReplay

MOST_COST, MOST_SLOWDOWN, MOST_MEMORY, MOST_DISK = 1.25, 2.0, 1e9, 2e9
# The agent, its env, the steps before the timing, and the steps in a round.
COSTS = [
    (DQN, "CartPole-v1", 20_000, 2_000),
    (DQN, "LunarLander-v3", 20_000, 2_000),
    (SAC, "Pendulum-v1", 20_000, 200),
]
ENVS, OBS, ACTION = 1000, 17, 6  # for `scale`; the sizes are HalfCheetah's
GAME = "ALE/MsPacman-v5"  # its busy screen compresses less well than most


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(works: list[Callable[[], object]], rounds: int) -> np.ndarray:
    """The seconds of each work in each round, after one round that warms up."""
    return np.array([[seconds(work) for work in works] for _ in range(rounds + 1)])[1:]


def verdict(figure: str, target: str, met: bool) -> bool:
    print(f"{figure:72} target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def peak_memory(when: str) -> bool:
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return verdict(f"Peak memory {when}: {peak / 1e6:,.0f} MB", "under 1 GB", peak < MOST_MEMORY)


def save_twice(replay: HotColdReplay, add_more: Callable[[], object]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        known: set[Path] = set()
        for name in ("The first save", "The next, 10,000 rows later,"):
            spent = seconds(lambda: write_checkpoint(folder, {}, {"storage": replay.state_dict()}))
            new = set(Path(folder).iterdir()) - known
            size = sum(path.stat().st_size for path in new)
            print(f"{name} takes {spent:.1f} s and gains {size / 1e6:,.0f} MB")
            known |= new
            add_more()
    return peak_memory("with saves")


def cost(rounds: int, size: float) -> bool:
    """Default agents, with all rows hot and with at least three quarters of them cold."""
    met = []
    for cls, env, start, steps in COSTS:
        start, steps = max(int(start * size), 1000), max(int(steps * size), 20)
        storages = UniformReplay(), HotColdReplay(), HotColdReplay(start // 4)
        agents = [cls(env, learning_starts=start).set(storage=storage) for storage in storages]
        for agent in agents:
            agent.train(start, progress=False)
        times = race([partial(agent.train, steps, progress=False) for agent in agents], rounds)
        print(f"{cls.__name__} on {env}: {1e6 * np.median(times[:, 0]) / steps:,.0f} µs a step")
        for column in (1, 2):
            ratios, metrics = times[:, column] / times[:, 0], agents[column].storage.metrics()
            ratio, cold = np.median(ratios), metrics["cold_size"] / metrics["size"]
            figure = f"  {cold:4.0%} cold: {ratio:.2f}× uniform's time"
            figure += f" ({ratios.min():.2f} to {ratios.max():.2f})"
            met.append(verdict(figure, f"at most {MOST_COST}×", ratio <= MOST_COST))
    return all(met)


def add_vectors(replay: HotColdReplay, rows: int) -> HotColdReplay:
    """Episodes of random floats, which no codec can shorten. Each row is given a score."""
    rng, never = np.random.default_rng(len(replay)), np.zeros(ENVS, bool)
    obs = rng.standard_normal((ENVS, OBS), np.float32)
    for _ in range(rows // ENVS):
        next_obs, start = rng.standard_normal((ENVS, OBS), np.float32), len(replay)
        action, reward = rng.random((ENVS, ACTION), np.float32), rng.random(ENVS, np.float32)
        replay.add(obs, action, reward, next_obs, rng.random(ENVS) < 0.001, never)
        replay.update(np.arange(start, len(replay)), rng.exponential(size=len(replay) - start))
        obs = next_obs
    return replay


def scale(rounds: int, size: float) -> bool:
    hot = max(int(1000 * size), 1) * ENVS

    def filled(rows: int) -> HotColdReplay:
        spaces = gym.spaces.Box(-np.inf, np.inf, (OBS,)), gym.spaces.Box(-1, 1, (ACTION,))
        return add_vectors(HotColdReplay(hot, 10 * hot).build(*spaces, num_envs=ENVS), rows)

    def sampling(replay: HotColdReplay, batch: int, pause: float) -> float:
        spent = 0.0
        for _ in range(1000):
            spent += seconds(partial(replay.sample, batch))
            resume = time.perf_counter() + pause
            while time.perf_counter() < resume:
                pass
        return 1e6 * spent / 1000

    large = filled(10 * hot)
    print(f"{len(large):,} rows, {hot:,} hot; {large.metrics()['cold_bytes'] / 1e6:,.0f} MB cold")
    sampling(large, 256, 0)
    met = [peak_memory("when full"), save_twice(large, partial(add_vectors, large, 10_000))]
    small = filled(hot)
    # The pause stands for a learner's update, during which cold rows are read ahead.
    for batch, pause in ((64, 0), (256, 0), (64, 200e-6), (256, 200e-6)):
        times = [[sampling(r, batch, pause) for r in (small, large)] for _ in range(rounds + 1)][1:]
        ratio = statistics.median(after / before for before, after in times)
        figure = "{:.0f} µs at 1×, {:.0f} at 10×".format(*np.median(times, axis=0))
        pace = f"{1e6 * pause:.0f} µs apart" if pause else "back to back"
        figure = f"Sampling {batch}, {pace}: {figure}, {ratio:.2f}×"
        met.append(verdict(figure, f"at most {MOST_SLOWDOWN:g}×", ratio <= MOST_SLOWDOWN))
    return all(met)


def play(env: gym.Env, replay: HotColdReplay) -> Iterator[None]:
    """Adds one step of random play each time that it is advanced."""
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    while True:
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        replay.add(obs[None], [action], [reward], next_obs[None], [terminated], [truncated])
        obs = env.reset()[0] if terminated or truncated else next_obs
        yield


def atari(rounds: int, size: float) -> bool:
    import ale_py

    gym.register_envs(ale_py)
    env = gym.wrappers.AtariPreprocessing(gym.make(GAME, frameskip=1))
    env = gym.wrappers.FrameStackObservation(env, 4)
    rows, hot = int(1_000_000 * size), max(int(50_000 * size), 1)
    replay = HotColdReplay(hot, rows, frame_stack=4, n_step=3)
    steps = play(env, replay.build(env.observation_space, env.action_space))
    spent = []
    for t in range(rows):
        next(steps)
        if t % 100 == 0:
            spent.append(seconds(partial(replay.sample, 32)))
    print(f"{len(replay):,} rows of {GAME}, {hot:,} hot")
    print(f"Sampling 32 takes {1e6 * np.mean(spent[-100:]):,.0f} µs")
    disk = replay.metrics()["cold_bytes"]
    met = [verdict(f"Disk: {disk / 1e6:,.0f} MB", "under 2 GB", disk < MOST_DISK)]
    met.append(peak_memory("when full"))
    return all([*met, save_twice(replay, lambda: [next(steps) for _ in range(10_000)])])


def main() -> int:
    cases = {"cost": cost, "scale": scale, "atari": atari}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(cases)}; all by default")
    parser.add_argument("--rounds", type=int, default=9, help="after one that warms up")
    parser.add_argument("--size", type=float, default=1.0, help="under 1 for a quick trial")
    args = parser.parse_args()
    if not set(args.cases) <= set(cases) or args.rounds < 1 or not args.size >= 0.001:
        parser.error(f"cases are {', '.join(cases)}; --rounds is at least 1, and --size 0.001")
    if len(args.cases) == 1:
        torch.set_num_threads(1)
        return 0 if cases[args.cases[0]](args.rounds, args.size) else 1
    command = [sys.executable, __file__, f"--rounds={args.rounds}", f"--size={args.size}"]
    return max(subprocess.call([*command, name]) != 0 for name in args.cases or cases)


if __name__ == "__main__":
    sys.exit(main())
