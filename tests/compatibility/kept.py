"""Makes the files that every later release must load: `python -m tests.compatibility.kept`.

It adds the families that the current format lacks, and never replaces one. A release that cannot
read a kept checkpoint has broken its users' too, so mend the reader and leave the files alone.
"""

import json
from pathlib import Path

import numpy as np
from gymnasium import spaces

import rlkit
from rlkit import Linear
from rlkit.agent import GRPO
from rlkit.plugin import registry
from rlkit.run.manifest import FORMAT_VERSION
from tests.envs import Spaces
from tests.language.quizzes import Recall

ROOT = Path(__file__).parent / "checkpoints"
EXPORTS = Path(__file__).parent / "exports"
#: For each format of exported file, the kept checkpoint that it is made from, and how.
EXPORTED = {1: ("run-folder", {}), 2: ("echorl", {}), 3: ("sac-hot-cold", {"deterministic": False})}
STEPS = 60  # leaves a rollout unfinished, and episodes too


def pixels():
    return Spaces(spaces.Box(0, 255, (3, 8, 8), np.uint8), spaces.Box(-1, 1, (2,), np.float32))


def masked():
    observation = spaces.Dict(place=spaces.Box(-1, 1, (2,), np.float32), door=spaces.Discrete(3))
    return Spaces(observation, masked=True)


ON = {"num_steps": 8, "num_epochs": 1}
OFF = {"learning_starts": 16}
TEXT = {
    **ON,
    "backbone": {"name": "local", "model": "./never-run"},  # the task lists its choices
    "encoder": {"name": "words", "feature_dim": 4, "width": 1},
    "num_steps": 14,
    "policy": {"name": "chooser", "width": 1},
}
FAMILIES = {
    "ppo": ("ppo", masked, {**ON, "normalize_obs": True, "normalize_reward": True}),
    "ppg": ("ppg", "CartPole-v1", {**ON, "aux_every": 2, "aux_epochs": 1}),
    "grpo": (
        "grpo",
        "CartPole-v1",
        {**ON, "group_size": 2, "env_kwargs": {"max_episode_steps": 30}},
    ),
    "dqn-prioritized": (
        "dqn",
        "CartPole-v1",
        {
            **OFF,
            "storage": {"name": "prioritized", "capacity": 48},
            "wrappers": [{"name": "FrameStackObservation", "stack_size": 2}],
        },
    ),
    "sac-hot-cold": (
        "sac",
        "Pendulum-v1",
        {**OFF, "n_step": 3, "storage": {"name": "hot_cold", "hot_capacity": 32}},
    ),
    "drqv2": (
        "drqv2",
        pixels,
        {
            **OFF,
            "encoder": {"name": "espeholt_residual", "channels": [2], "feature_dim": 8},
            "storage": {"capacity": 16},
        },
    ),
    "echorl": (
        "echorl",
        "CartPole-v1",
        {**ON, "planner": {"window": 3, "plan_dim": 4, "token_dim": 4, "hidden": [8]}},
    ),
    "td3-ride": (
        "td3",
        "Pendulum-v1",
        {**OFF, "reward": {"name": "ride", "latent_dim": 4, "hidden": [8]}},
    ),
    "text": ("ppo", Recall, TEXT),
    "rlhf": ("rlhf", Recall, {**TEXT, "reward_features": "words", "labels_per_rollout": 2}),
    "run-folder": ("ppo", "Pendulum-v1", {**ON, "lr": Linear(1e-3, 0, 200), "log_every": 20}),
}


def env_of(family):
    """What `rlkit.load` must be given: an env that is made by code, or else None."""
    env = FAMILIES[family][1]
    return None if isinstance(env, str) else env


def answers(agent, jsonable):
    """The agent's actions and values, for these observations as the steps of one episode."""
    observations = agent.observation_space.from_jsonable(jsonable)
    actions = [agent.act(obs, first=not step) for step, obs in enumerate(observations)]
    values = [] if isinstance(agent, GRPO) else list(map(agent.value, observations))
    return {"actions": np.array(actions).tolist(), "values": np.array(values).tolist()}


def _observations(agent):
    if agent.backbone:
        return [Recall().reset(seed=seed)[0] for seed in range(4)]
    agent.observation_space.seed(0)
    return [agent.observation_space.sample() for _ in range(8)]


def keep(family, folder):
    name, env, options = FAMILIES[family]
    is_run = family == "run-folder"
    options = {"num_envs": 2, "hidden": (8,), "batch_size": 8, **options}
    with registry.get("agent", name)(env, run_dir=folder if is_run else None, **options) as agent:
        agent.train(STEPS)
        if not is_run:
            agent.save(folder)
        obs = agent.observation_space.to_jsonable(_observations(agent))
        record = {"steps": agent.steps, "updates": agent.updates, **answers(agent, obs), "obs": obs}
    (folder / ".lock").unlink(missing_ok=True)
    folder.with_suffix(".json").write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    for family in FAMILIES:
        if not (folder := ROOT / f"format-{FORMAT_VERSION}" / family).exists():
            keep(family, folder)
            print(folder)
    for version, (family, how) in EXPORTED.items():
        if not (file := EXPORTS / f"format-{version}.onnx").exists():
            EXPORTS.mkdir(exist_ok=True)
            print(rlkit.load(ROOT / "format-1" / family).export(file, **how))
