"""Training speed as a ratio to Stable-Baselines3.

Both libraries get the same environments, networks, update counts and threads. They alternate in
one process, and the figure is the median of the rounds' ratios. Run it on a quiet machine:

    python hub/benchmarks/speed.py [CASE ...] [--rounds 7]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv
from torch import nn

from rlkit.agent import DQN, PPO, SAC


class GatedEncoder(nn.Module):
    """A user's own encoder, which no kernel recognises."""

    def __init__(self) -> None:
        super().__init__()
        self.value, self.gate, self.norm = nn.Linear(4, 64), nn.Linear(4, 64), nn.LayerNorm(64)

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.norm(self.value(obs) * nn.functional.silu(self.gate(obs)))


class GatedExtractor(BaseFeaturesExtractor):
    """The same encoder in SB3's interface."""

    def __init__(self, space: gym.Space) -> None:
        super().__init__(space, 64)
        self.encoder = GatedEncoder()

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        return self.encoder(obs)


class FromGymnasium(VecEnv):
    """A Gymnasium vector env in SB3's interface, at the least cost.

    SB3 takes the step that only resets an env for a real one, which spares it a little work.
    """

    def __init__(self, env: gym.vector.VectorEnv) -> None:
        self.env, self.infos = env, [{} for _ in range(env.num_envs)]
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> Any:
        return self.env.reset(seed=1)[0]

    def step_async(self, actions: Any) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        obs, reward, terminated, truncated, _ = self.env.step(self.actions)
        return obs, reward, terminated | truncated, self.infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self.env, attr_name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None  # which training does not call


def ppo(run_dir: str, custom: bool = False, vector: int = 0) -> tuple[Any, Any]:
    """With `vector`, that many envs are one NumPy vector env. A rollout is always four batches."""
    count, steps = (vector, 32) if vector else (8, 128)
    if vector:
        make = partial(gym.make_vec, "CartPole-v1", count, vectorization_mode="vector_entry_point")
        env, their_env = make(), FromGymnasium(make())
    else:
        env, their_env = "CartPole-v1", make_vec_env("CartPole-v1", count)
    same = {"batch_size": count * steps // 4, "gamma": 0.99, "gae_lambda": 0.95, "seed": 1}
    same |= {"clip_range": 0.2, "ent_coef": 0.01, "vf_coef": 0.5, "max_grad_norm": 0.5}
    same |= {"device": "cpu"}
    own = {"num_envs": count, "num_steps": steps, "num_epochs": 4, "lr": 2.5e-4, "hidden": (64, 64)}
    ours = PPO(env, run_dir=run_dir, activation="tanh", **own, **same)
    policy: dict[str, Any] = {"net_arch": [64, 64], "activation_fn": nn.Tanh}
    if custom:
        ours.set(encoder=GatedEncoder())
        policy["features_extractor_class"] = GatedExtractor
    own = {"n_steps": steps, "n_epochs": 4, "learning_rate": 2.5e-4, "policy_kwargs": policy}
    return ours, sb3.PPO("MlpPolicy", their_env, **own, **same)


def off_policy(
    run_dir: str, cls: Any, env: str, width: int, target_every: int, batch_size: int, **only: Any
) -> tuple[Any, Any]:
    same = {"batch_size": batch_size}
    same |= {"learning_starts": 256, "gradient_steps": 1, "seed": 1, "device": "cpu"}
    own = {"hidden": (width, width), "lr": 3e-4, "train_every": 1, "target_every": target_every}
    ours = cls(env, run_dir=run_dir, n_step=1, activation="relu", **own, **only, **same)
    own = {"learning_rate": 3e-4, "train_freq": 1, "target_update_interval": target_every}
    policy = {"net_arch": [width, width], "activation_fn": nn.ReLU}
    return ours, getattr(sb3, cls.__name__)("MlpPolicy", env, policy_kwargs=policy, **own, **same)


@dataclass(frozen=True)
class Case:
    make: Callable[[str], tuple[Any, Any]]
    steps: int  # in each round
    threads: int
    target: float | None


dqn = partial(off_policy, cls=DQN, env="CartPole-v1", width=64, target_every=250, batch_size=64)
# Each round ends in a checkpoint. PPO's is as long as the default time between two of them.
CASES = {
    "ppo": Case(ppo, 102_400, threads=1, target=6),
    "ppo-custom-encoder": Case(partial(ppo, custom=True), 20_480, threads=1, target=2.5),
    "ppo-256-envs": Case(partial(ppo, vector=256), 409_600, threads=1, target=None),
    "dqn": Case(partial(dqn, double=False), 5_000, threads=1, target=8),  # as SB3's is
    "dqn-double": Case(dqn, 3_000, threads=1, target=None),  # one more forward pass than SB3
    "sac": Case(
        partial(off_policy, cls=SAC, env="Pendulum-v1", width=256, target_every=1, batch_size=256),
        400,
        threads=2,
        target=2,
    ),
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(name: str, rounds: int) -> bool:
    """rlkit writes metrics and checkpoints to a run folder throughout. SB3 writes nothing."""
    case = CASES[name]
    torch.set_num_threads(case.threads)
    with tempfile.TemporaryDirectory() as run_dir:
        ours, theirs = case.make(run_dir)
        train_ours = partial(ours.train, case.steps, progress=False)
        train_theirs = partial(theirs.learn, case.steps, reset_num_timesteps=False)
        times = [(seconds(train_ours), seconds(train_theirs)) for _ in range(rounds + 1)][1:]
    # SB3's PPO counts epochs where rlkit counts minibatches, of which an epoch here has four.
    their_updates = theirs._n_updates * (4 if isinstance(ours, PPO) else 1)
    if (ours.steps, ours.updates) != (theirs.num_timesteps, their_updates):
        raise RuntimeError(f"unequal work: {ours.updates} updates against {their_updates}")
    ratios = [b / a for a, b in times]
    mine, peers = (case.steps / statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"{name:20} rlkit {mine:7,.0f} steps/s   SB3 {peers:6,.0f}   "
        f"{statistics.median(ratios):5.1f}× ({min(ratios):.1f} to {max(ratios):.1f})   "
        + (f"target {case.target:g}×" if case.target else ""),
        flush=True,
    )
    return statistics.median(ratios) >= (case.target or 0)


def help_time(rounds: int) -> None:
    def run(*args: str) -> float:
        call = partial(subprocess.run, [sys.executable, *args], check=True, capture_output=True)
        return statistics.median(seconds(call) for _ in range(rounds))

    ours, torchs = run("-m", "rlkit", "--help"), run("-c", "import torch")
    print(f"rlkit --help takes {ours:.2f} s; importing torch takes {torchs:.2f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--rounds", type=int, default=7, help="after one that warms up")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    met = [compare(name, args.rounds) for name in args.cases or CASES]
    if not args.cases:
        help_time(args.rounds)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
