"""What each of the GPU's speed-ups gains: training with all on, over training with that one off.

DQN learns from random Atari-sized frames that cost nothing to make, so the figure is the learner's.
The two sides alternate in one process, and the figure is the median of the rounds' ratios. Run it
on a quiet machine:

    python hub/benchmarks/gpu.py [--device cuda] [--rounds 5] [--steps 512] [--batch 256]

With `--device cpu`, no speed-up applies: it runs both sides to try the script, and gives no ratio.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rlkit.agent import DQN
from rlkit.common import transfers
from rlkit.common.devices import check_device
from rlkit.common.errors import ConfigError

ENVS, WARM_UP = 8, 16
#: What turns each one off, by its name in `describe()`. Pinning has no option: see `unpinned`.
OFF: dict[str, dict[str, Any]] = {
    "pinned copies": {},
    "prefetch": {"prefetch": False},
    "bfloat16": {"encoder": {"name": "mnih_cnn", "precision": "float32"}},
    "CUDA graphs": {"cuda_graphs": False},
}


class Frames(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._frames = self.np_random.integers(0, 256, (16, 4, 84, 84), np.uint8)
        return self._frames[0], {}

    def step(self, action: int) -> Any:
        shown = int(self.np_random.integers(len(self._frames)))
        return self._frames[shown], float(action == shown % 6), False, False, {}


@contextmanager
def unpinned(device: str) -> Iterator[None]:
    transfers.UNPINNED[device] = "the benchmark turned it off"
    try:
        yield
    finally:
        del transfers.UNPINNED[device]


def make(device: str, batch: int, **changes: Any) -> DQN:
    """An agent that is past its first updates, and so past its captures."""
    options = {"batch_size": batch, "learning_starts": ENVS, "train_every": 2, "num_envs": ENVS}
    agent = DQN(Frames, device=device, storage={"capacity": 4_096}, **options, **changes)
    agent.train(WARM_UP, progress=False)
    return agent


def seconds(agent: DQN, steps: int) -> float:
    backend = torch.get_device_module(agent.device)
    backend.synchronize()
    start = time.perf_counter()
    agent.train(steps, progress=False)
    backend.synchronize()
    return time.perf_counter() - start


def compare(name: str, full: DQN, rounds: int, steps: int) -> str:
    device, ratios = full.device, []
    other = make(device, full.options.batch_size, **OFF[name])
    for _ in range(rounds):
        on = seconds(full, steps)
        is_pinned = transfers.why_not_pinned(device) is None
        with unpinned(device) if name == "pinned copies" and is_pinned else nullcontext():
            ratios.append(seconds(other, steps) / on)
    state = full.describe().accelerator.get(name, f"off: the device is {device}")
    if state.startswith("off"):
        return f"no ratio, as it is {state}"
    return f"{statistics.median(ratios):.2f}× (from {min(ratios):.2f} to {max(ratios):.2f})"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", default="cuda")
    for name, default in (("rounds", 5), ("steps", 512), ("batch", 256)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args(arguments)
    if min(args.rounds, args.steps, args.batch) < 1:
        parser.error("--rounds, --steps and --batch must be at least 1")
    try:
        device = check_device(args.device)
    except ConfigError as error:
        parser.exit(2, f"This benchmark needs a GPU. {error} That only tries the script.\n")
    is_gpu = torch.device(device).type == "cuda"
    print(f"{torch.cuda.get_device_name(device) if is_gpu else device}, torch {torch.__version__}")
    full = make(device, args.batch)
    for name in OFF:
        print(f"{name:<14}{compare(name, full, args.rounds, args.steps)}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
