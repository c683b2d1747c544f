"""How often `rlkit doctor` finds a fault that was planted, and how often it cries wolf.

    python hub/benchmarks/doctor.py runs --out DIR [--seeds 1 2 3]   # trains what DIR lacks
    python hub/benchmarks/doctor.py advice --out DIR [--seeds 1 2 3]
    python hub/benchmarks/doctor.py envs

The thresholds were set on seeds from 100 up. Report on others.
"""

import argparse
import math
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import torch

import rlkit
from rlkit.common.errors import TrainingError
from rlkit.config.building import Blueprint, gather
from rlkit.run import read_metrics


class Case(NamedTuple):
    agent: str
    env: str
    steps: int
    flags: str = ""
    fault: str = ""  # the code that should be reported; empty for a run with nothing planted

    def __str__(self) -> str:
        return f"{self.agent} {self.env} {self.steps} {self.flags}".strip()


SMALL = "hidden=64,64 batch_size=64"
SCALED = "normalize_obs=true normalize_reward=true gamma=0.9"
CASES = [
    Case("ppo", "CartPole-v1", 100_000),
    Case("ppo", "Acrobot-v1", 30_000),
    Case("ppo", "Pendulum-v1", 60_000, SCALED),
    Case("ppo", "FrozenLake-v1", 30_000, "env_kwargs.is_slippery=false"),
    Case("ppo", "InvertedPendulum-v5", 20_000),
    Case("ppo", "LunarLander-v3", 40_000),
    Case("ppo", "MiniGrid-Empty-5x5-v0", 10_000),
    Case("a2c", "CartPole-v1", 40_000),
    Case("echorl", "CartPole-v1", 12_000),
    Case("dqn", "CartPole-v1", 10_000, "train_every=2"),
    Case("dqn", "CartPole-v1", 10_000, "train_every=2 storage=prioritized"),
    Case("sac", "Pendulum-v1", 4_000, SMALL),
    Case("ppo", "CartPole-v1", 20_000, "lr=0.3", "kl-spike"),
    Case("ppo", "Pendulum-v1", 20_000, f"{SCALED} lr=0.1", "kl-spike"),
    Case("ppo", "CartPole-v1", 20_000, "lr=0.01 clip_range=100", "kl-spike"),
    Case("a2c", "CartPole-v1", 20_000, "lr=0.1", "entropy-collapse"),
    Case("sac", "Pendulum-v1", 2_000, f"{SMALL} ent_coef=0", "entropy-collapse"),
    Case("ppo", "Pendulum-v1", 30_000, f"{SCALED} lr=3e-3 ent_coef=1", "entropy-too-high"),
    Case("ppo", "CartPole-v1", 20_000, "ent_coef=5", "entropy-too-high"),
    Case("ppo", "Pendulum-v1", 40_000, "", "critic-blind"),
    Case("ppo", "CartPole-v1", 20_000, "vf_coef=0", "critic-blind"),
    Case("dqn", "CartPole-v1", 4_000, "lr=0.01 target_every=1 double=false", "q-divergence"),
    Case("sac", "Pendulum-v1", 2_000, f"{SMALL} lr=0.03 tau=1", "q-divergence"),
    Case(
        "dqn",
        "CartPole-v1",
        4_000,
        "storage=hot_cold storage.temperature=0.05 storage.floor=0 storage.clip=6",
        "replay-collapse",
    ),
    Case("ppo", "MountainCar-v0", 20_000, "", "no-reward"),
    Case("ppo", "SlowCartPole-v0", 3_000, "", "env-bottleneck"),
]


class Slow(gym.Wrapper):
    """Waits 2 ms at each step, as for a simulator in another process."""

    def step(self, action: Any) -> Any:
        time.sleep(0.002)
        return self.env.step(action)


gym.register("SlowCartPole-v0", lambda: Slow(gym.make("CartPole-v1")))


def train(case: Case, seed: int, out: Path, changes: tuple[str, ...] = ()) -> Path:
    """The run's folder. One that is there already is kept."""
    folder = out / " ".join([str(case), *changes]).replace(" ", "_") / str(seed)
    if not folder.exists():
        flags = dict(flag.split("=", 1) for flag in (*case.flags.split(), *changes))
        settings = gather([], [f"{key}={value}" for key, value in flags.items()], {})
        plan = Blueprint.of(case.agent, case.env, settings, use_recipe=False)
        draft = out / ".unfinished"
        shutil.rmtree(draft, ignore_errors=True)
        agent = plan.cls(case.env, seed=seed, run_dir=draft, device="cpu", **plan.arguments)
        with agent, suppress(TrainingError):  # what a broken run leaves is to be read too
            agent.train(case.steps, progress=False)
        folder.parent.mkdir(exist_ok=True)
        draft.rename(folder)
    return folder


def final(folders: list[Path], name: str = "episode_return") -> str:
    values = (read_metrics(folder)[-1].get(name, math.nan) for folder in folders)
    return ", ".join(f"{x:.0f}" if abs(x) > 5 else f"{x:.2f}" for x in values)


def runs(seeds: list[int], out: Path) -> None:
    print("| Run | Planted | Found | Other problems | Final returns |\n|---|---|---|---|---|")
    for case in CASES:
        folders = [train(case, seed, out) for seed in seeds]
        codes = [{f.code for f in rlkit.doctor.check_run(x).problems} for x in folders]
        found = f"{sum(case.fault in own for own in codes)} of {len(seeds)}" if case.fault else ""
        others = [code for own in codes for code in own - {case.fault}]
        counts = ", ".join(f"{code} ({others.count(code)})" for code in sorted(set(others)))
        print(f"| `{case}` | {case.fault} | {found} | {counts} | {final(folders)} |", flush=True)


def advice(seeds: list[int], out: Path, faults: list[str]) -> None:
    """Trains each broken run again, with every setting that its problems suggest."""
    print("| Run | Followed | Before | After | Problems left |\n|---|---|---|---|---|")
    for case in (case for case in CASES if case.fault in faults):
        before = [train(case, seed, out) for seed in seeds]
        changes = [rlkit.doctor.check_run(folder).settings for folder in before]
        after = [train(case, seed, out, own) for seed, own in zip(seeds, changes, strict=True)]
        name = "steps_per_second" if case.fault == "env-bottleneck" else "episode_return"
        left = sum(not rlkit.doctor.check_run(folder).ok for folder in after)
        followed = " or ".join(sorted({f"`{' '.join(own)}`" for own in changes}))
        row = f"`{case}`", followed, final(before, name), final(after, name)
        print(f"| {' | '.join(row)} | {left} of {len(seeds)} |", flush=True)


def envs(seed: int) -> None:
    """The newest version of each of Gymnasium's own envs, and one size of each MiniGrid task."""
    import minigrid  # noqa: F401

    chosen = {}
    for spec in gym.registry.values():
        entry = spec.entry_point if isinstance(spec.entry_point, str) else ""
        if entry.startswith("gymnasium.envs.") and not spec.namespace:
            chosen[spec.name] = spec.id
        elif entry.startswith("minigrid.envs:"):
            chosen.setdefault(entry, spec.id)
    quiet = 0
    for name in chosen.values():
        findings = rlkit.doctor.check_env(name, seed=seed).findings
        quiet += all(finding.level == "info" for finding in findings)
        said = [f.code.upper() if f.level == "problem" else f.code for f in findings]
        print(name, *said, flush=True)
    print(f"No problem in {quiet} of {len(chosen)} envs. Problems are in capitals.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["runs", "advice", "envs"])
    parser.add_argument("--out", type=Path, default=Path("runs/doctor"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--faults", nargs="+", default=[c.fault for c in CASES if c.fault])
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.what == "envs":
        envs(given.seeds[0])
    elif given.what == "runs":
        runs(given.seeds, given.out)
    else:
        advice(given.seeds, given.out, given.faults)
