"""The tasks and the contenders of the sample-efficiency experiment in echorl.py."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation, TransformObservation

from rlkit.agent import PPO, Agent, EchoRL

WINDOW = 8  # LatentPlanner's default


@dataclass(frozen=True)
class Task:
    """Solved at the first evaluation whose mean return reaches `threshold`."""

    env: str
    threshold: float
    budget: int  # steps, after which a run counts as not solved
    episodes: int = 10  # in an evaluation
    every: int = 1_024  # steps between evaluations
    greedy: bool = True  # in a grid, a greedy policy that is nearly right can loop for ever
    visible: tuple[int, ...] | None = None  # the parts of the observation that the agent gets
    options: dict[str, Any] = field(default_factory=dict)  # the same for every contender


SCALED = {"normalize_obs": True, "normalize_reward": True}
TASKS = {
    "cartpole-hidden": Task("CartPole-v1", 475, 61_440, visible=(0, 2), options=SCALED),
    "pendulum-hidden": Task(
        "Pendulum-v1", -250, 61_440, visible=(0, 1), options=SCALED | {"gamma": 0.95}
    ),
    "doorkey": Task("MiniGrid-DoorKey-5x5-v0", 0.9, 61_440, greedy=False),
    "memory": Task("MiniGrid-MemoryS7-v0", 0.8, 153_600, 64, 5_120, greedy=False),
}

SETTINGS = [{"lr": lr, "num_steps": steps} for lr in (1e-3, 3e-3) for steps in (32, 128)]
TUNING_SEEDS, FINAL_SEEDS = (100, 101), range(1, 9)
CONTROLS = ("ppo", "frame-stack", "recurrent")
ARMS: dict[str, tuple[type[Agent], dict[str, str]]] = {
    "echorl": (EchoRL, {}),
    "planner": (PPO, {"planner": "latent"}),
    "replay": (PPO, {"storage": "hot_cold"}),
    "scheduler": (PPO, {"scheduler": "bandwidth_aware"}),
    "ppo": (PPO, {}),
    "frame-stack": (PPO, {}),
    "recurrent": (PPO, {"planner": "recurrent"}),
}


def hide(env: gym.Env, visible: tuple[int, ...]) -> gym.Env:
    space, parts = env.observation_space, list(visible)
    assert isinstance(space, spaces.Box)
    seen = spaces.Box(space.low[parts], space.high[parts])
    return TransformObservation(env, lambda obs: obs[parts], seen)


def make_agent(task: Task, arm: str, seed: int, **options: Any) -> Agent:
    wrappers = [partial(hide, visible=task.visible)] if task.visible else []
    if arm == "frame-stack":
        wrappers.append(partial(FrameStackObservation, stack_size=WINDOW))
    cls, modules = ARMS[arm]
    return cls(task.env, seed=seed, wrappers=wrappers, **task.options | modules | options)
