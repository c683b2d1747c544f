"""The small runs that kills.py disturbs, and what must be true of each when it has ended."""

import hashlib
import time
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import rlkit
from rlkit.agent import DQN, PPO, SAC, Agent
from rlkit.common.transitions import Transitions
from rlkit.run import read_metrics
from rlkit.run.folder import RunFolder
from rlkit.run.resources import MEASURED
from rlkit.xploit.storage import HotColdReplay

STEPS, LOG_EVERY, SAVE_EVERY, EPISODE = 480, 24, 72, 7
ASYNCHRONOUS = "asynchronous"
_COMMON = {"num_envs": 2, "hidden": (16,), "batch_size": 16}
_COMMON |= {"log_every": LOG_EVERY, "save_every": SAVE_EVERY}
_JUDGED = {"eval_every": 5 * LOG_EVERY, "num_eval_episodes": 1, "logger": "best"}
_REPLAYING = {"learning_starts": 32, "train_every": 8}


def counting() -> type[gym.Env]:
    """An env that observes how many steps it has ever taken."""

    class Counting(gym.Env):  # local, so that a worker gets it without importing torch
        observation_space = gym.spaces.Box(0, np.inf, (1,), np.float32)
        action_space = gym.spaces.Discrete(2)
        count = 0

        def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
            super().reset(seed=seed)
            return np.float32([self.count]), {}

        def step(self, action: Any) -> Any:
            time.sleep(0.001 * self.np_random.random())
            self.count += 1
            return np.float32([self.count]), 1.0, self.count % EPISODE == 0, False, {}

        def state_dict(self) -> dict[str, int]:
            return {"count": self.count}

        def load_state_dict(self, state: dict[str, int]) -> None:
            self.count = state["count"]

    return Counting


_COUNTING = counting()
AGENTS = {
    "ppo": partial(
        PPO,
        "CartPole-v1",
        num_steps=32,
        num_epochs=2,
        normalize_obs=True,
        normalize_reward=True,
        **_JUDGED | {"logger": ["best", "tensorboard"]},
    ),
    "dqn": lambda **more: DQN(
        "CartPole-v1", storage=HotColdReplay(64, 160), **_REPLAYING, **_JUDGED, **more
    ),
    "sac": partial(
        SAC, "Pendulum-v1", env_kwargs={"max_episode_steps": 25}, **_REPLAYING, **_JUDGED
    ),
    ASYNCHRONOUS: lambda **more: DQN(
        _COUNTING,
        storage=HotColdReplay(64, STEPS),
        scheduler="fifo",
        num_workers=1,
        **_REPLAYING,
        **more,
    ),
}


def new(name: str, run: Path, seed: int = 1) -> Agent:
    return AGENTS[name](run_dir=run, seed=seed, **_COMMON)


def load(name: str, run: Path) -> Agent:
    return rlkit.load(run, _COUNTING if name == ASYNCHRONOUS else None)


def resumed(name: str, run: Path) -> Agent:
    """A run that ended before its first checkpoint starts again, in the same folder."""
    return load(name, run) if RunFolder.holds_run(run) else new(name, run)


def finish(agent: Agent, *callbacks: Any) -> None:
    agent.train(STEPS - agent.steps, progress=False, callbacks=callbacks)


def strays(run: Path) -> list[str]:
    """Drafts, and the parts of saves that were never committed or have been replaced."""
    found = list(run.rglob(".draft-*"))
    for part in run.glob("*/*.part.safetensors"):
        manifest = part.with_name("manifest.json")
        if not manifest.exists() or part.name not in manifest.read_text():
            found.append(part)
    return sorted(str(path.relative_to(run)) for path in found)


def outcome(name: str, run: Path) -> dict[str, Any]:
    """What a finished run has in common with every other of its seed."""
    agent, rows = load(name, run), read_metrics(run)
    found: dict[str, Any] = {"steps": [row["steps"] for row in rows], "strays": strays(run)}
    found["updates"] = agent.updates
    if name != ASYNCHRONOUS:
        found["metrics"] = [{k: v for k, v in row.items() if k not in MEASURED} for row in rows]
        found["weights"], found["best"] = _digest(agent), _digest(rlkit.load(run / "best"))
        found["files"] = [len(list((run / part).iterdir())) for part in ("checkpoint", "best")]
        return found
    stored = Transitions.concatenate(list(agent.storage.contents()))
    counts = [stored.obs[0][stored.env == env, 0].tolist() for env in range(agent.num_envs)]
    found["rows"] = len(stored)
    found["each step once"] = all(seen == list(range(len(seen))) for seen in counts)
    found["each episode once"] = rows[-1]["episodes"] == sum(len(c) // EPISODE for c in counts)
    return found


def _digest(agent: Agent) -> str:
    tensors = agent.state_dict().values()
    return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
