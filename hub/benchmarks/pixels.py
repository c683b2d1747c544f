"""PPO's speed on Pong as a ratio to Stable-Baselines3, and where each spends its time.

Both get the same settings, network, update count and torch threads, and their own standard Atari
environments. They alternate in one process, and the figure is the median of the rounds' ratios.
Run it on a quiet machine:

    python hub/benchmarks/pixels.py [--threads 2] [--rounds 5] [--rollouts 4] [--bfloat16]
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import ale_py
import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common import env_util
from stable_baselines3.common.vec_env import VecFrameStack

from rlkit.agent import PPO
from rlkit.env import make_atari_env
from rlkit.env.atari import AtariPool
from rlkit.xploit.encoder import MnihCnnEncoder

GAME, TARGET = "PongNoFrameskip-v4", 1.5
ENVS, STEPS, EPOCHS, BATCH = 8, 128, 4, 256
SAME = {"batch_size": BATCH, "gamma": 0.99, "gae_lambda": 0.95, "clip_range": 0.1, "seed": 1}
SAME |= {"ent_coef": 0.01, "vf_coef": 0.5, "max_grad_norm": 0.5, "device": "cpu"}


def make_ours(run_dir: str, threads: int, bfloat16: bool) -> PPO:
    env = make_atari_env(GAME, ENVS, num_threads=threads)
    own = {"num_steps": STEPS, "num_epochs": EPOCHS, "lr": 2.5e-4, "hidden": ()}
    encoder = MnihCnnEncoder(precision="bfloat16" if bfloat16 else "float32")
    return PPO(env, run_dir=run_dir, encoder=encoder, **own, **SAME)


def make_theirs() -> sb3.PPO:
    gym.register_envs(ale_py)
    env = VecFrameStack(env_util.make_atari_env(GAME, ENVS, seed=1), 4)
    return sb3.PPO("CnnPolicy", env, n_steps=STEPS, n_epochs=EPOCHS, learning_rate=2.5e-4, **SAME)


class Stopwatch:
    """Times a library's rounds, and within them its environments' steps and its learning."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock, self.rounds = clock, list[defaultdict[str, float]]()

    def watch(self, part: str, owner: Any, method: str) -> None:
        work = getattr(owner, method)
        setattr(owner, method, lambda *args: self._time(part, work, *args))

    def round(self, train: Callable[[], object]) -> None:
        self.rounds.append(defaultdict(float))
        self._time("all", train)

    def report(self, steps: int) -> str:
        total, env, learning = (
            statistics.mean(times[part] for times in self.rounds[1:])
            for part in ("all", "env", "learning")
        )
        parts = {"env": env, "learning": learning, "acting and the rest": total - env - learning}
        split = (f"{name} {1e3 * t / steps:.2f} ms ({t / total:.0%})" for name, t in parts.items())
        return f"{steps / total:5,.0f} steps/s   a step: {', '.join(split)}"

    def _time(self, part: str, work: Callable[..., Any], *args: Any) -> Any:
        start = self.clock()
        result = work(*args)
        self.rounds[-1][part] += self.clock() - start
        return result


def compare(
    steps: int, rounds: int, threads: int, clock: Callable[[], float], bfloat16: bool
) -> bool:
    """rlkit writes metrics to a run folder, and a checkpoint each round. SB3 writes nothing."""
    torch.set_num_threads(threads)
    mine, peers = Stopwatch(clock), Stopwatch(clock)
    with tempfile.TemporaryDirectory() as run_dir:
        ours, theirs = make_ours(run_dir, threads, bfloat16), make_theirs()
        mine.watch("env", AtariPool, "step")
        mine.watch("learning", ours, "absorb")
        peers.watch("env", theirs.env, "step")
        peers.watch("learning", theirs, "train")
        for _ in range(rounds + 1):
            mine.round(partial(ours.train, steps, progress=False))
            peers.round(partial(theirs.learn, steps, reset_num_timesteps=False))
    check_equal_work(ours, theirs)
    pairs = zip(mine.rounds[1:], peers.rounds[1:], strict=True)
    ratios = [b["all"] / a["all"] for a, b in pairs]
    ratio = statistics.median(ratios)
    print(f"rlkit {mine.report(steps)}\nSB3   {peers.report(steps)}")
    print(f"{ratio:.2f}× ({min(ratios):.2f} to {max(ratios):.2f})   target {TARGET:g}×")
    return ratio >= TARGET


def check_equal_work(ours: PPO, theirs: sb3.PPO) -> None:
    def weights(network: torch.nn.Module) -> int:
        return sum(parameter.numel() for parameter in network.parameters())

    their_updates = theirs._n_updates * ENVS * STEPS // BATCH  # SB3 counts epochs
    mine = ours.steps, ours.updates, weights(ours.actor)
    peers = theirs.num_timesteps, their_updates, weights(theirs.policy)
    if mine != peers:
        raise RuntimeError(f"unequal steps, updates or weights: {mine} against {peers}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--threads", type=int, default=2, help="for torch, and for ALE's pool")
    parser.add_argument("--rounds", type=int, default=5, help="after one that warms up")
    parser.add_argument("--rollouts", type=int, default=4, help="in each round")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--bfloat16", action="store_true", help="for rlkit's encoder alone")
    args = parser.parse_args()
    if min(args.threads, args.rounds, args.rollouts) < 1:
        parser.error("--threads, --rounds and --rollouts must be at least 1")
    clock = time.process_time if args.cpu_time else time.perf_counter
    steps = args.rollouts * ENVS * STEPS
    return 0 if compare(steps, args.rounds, args.threads, clock, args.bfloat16) else 1


if __name__ == "__main__":
    sys.exit(main())
