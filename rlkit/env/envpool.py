"""EnvPool's tasks, which step on its threads."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.common.errors import ConfigError, MissingExtraError, require, suggest
from rlkit.common.options import Natural, check_value
from rlkit.env.layers import CLIP_REWARD, EPISODIC_LIFE, FRAME_STACK
from rlkit.env.pools import Pool, PoolEnv, Results, map_arrays
from rlkit.env.suite import RenderMode, SuiteEnvs, checked, full_id, suite_envs

_OURS = ("num_envs", "batch_size", "env_seed", "max_num_players", "gym_reset_return_info")
_BESIDE_CONFIG = ("from_pixels", "render_width", "render_height", "render_camera_id")
# EnvPool's own would change the reported scores.
_FOR_TRAINING = {"reward_clip": CLIP_REWARD, "episodic_life": EPISODIC_LIFE}


def make_envpool_env(
    env_id: str = "CartPole-v1",
    num_envs: int = 8,
    device: Any = "cpu",
    seed: int = 0,
    asynchronous: bool = False,
    **options: Any,
) -> SuiteEnvs:
    """One of `envpool.list_all_envs()`, to give to an agent. `options` are the task's own."""
    env_id = full_id("envpool", env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    return suite_envs("envpool", env_id, **how, env_id=env_id, seed=seed, **options)


@checked
def create(
    env_id: str = "CartPole-v1",
    *,
    seed: Natural = 0,
    render_mode: RenderMode = None,
    **options: Any,
) -> gym.Env:
    """One env. This is what the registered name "envpool" stands for."""
    return pooled(env_id.removeprefix("envpool/"), seed, render_mode, options, {})


def pooled(
    task: str,
    seed: int,
    render_mode: str | None,
    options: Mapping[str, Any],
    metadata: Mapping[str, Any],
) -> PoolEnv:
    """One env of an EnvPool task, with its options checked."""
    config, options = _config(task), dict(options)
    for name, value in options.items():
        if name in _OURS or name.endswith(("_path", "_dir", "_file")):
            why = "rlkit sets it" if name in _OURS else "a checkpoint could then name any file"
            raise ConfigError(f"{task}'s {name} cannot be set, because {why}. Leave it out.")
        if name in config:
            options[name] = check_value(f"{task}'s {name}", value, type(config[name]))
        elif name not in _BESIDE_CONFIG:
            raise ConfigError(f"{task} has no option {name!r}. {suggest(name, config)}")
    training = {key: options.pop(name) for name, key in _FOR_TRAINING.items() if name in options}
    config |= options
    stack = config.get("stack_num") or config.get("frame_stack", 1)
    metadata = {**metadata, **training, FRAME_STACK: stack}
    options["render_mode"] = render_mode
    return PoolEnv(partial(EnvPool, task, options, seed, metadata), render_mode)


class EnvPool(Pool):
    """EnvPool takes seeds only as it is made, so seeding makes it anew."""

    def __init__(
        self,
        task: str,
        options: Mapping[str, Any],
        seed: int,
        metadata: Mapping[str, Any],
        count: int,
    ) -> None:
        import envpool

        super().__init__(count, seed, metadata)
        self._make = partial(envpool.make_gymnasium, task, num_envs=count, **options)
        self._envs: Any = None
        with warnings.catch_warnings(action="ignore"):  # of bounds that are cast to float32
            spec = envpool.make_spec(task, **options)
            self.observation_space = _mended(spec.gymnasium_observation_space)
            self.action_space = spec.gymnasium_action_space
        if spec.config.max_num_players > 1 or self.action_space.shape is None:
            raise ConfigError(
                f"{task} has several players or a Dict of actions, which rlkit does not take from "
                "EnvPool. Choose another task."
            )

    def adjust(self, options: Mapping[str, Any]) -> None:
        self._make = partial(self._make, **options)

    def _reset(self, rows: list[int], seeds: list[int | None]) -> Any:
        if seeds[0] is not None:
            self.close()
            self._envs = self._make(env_seed=seeds)
            with warnings.catch_warnings(action="ignore"):
                self._envs.observation_space  # noqa: B018 (it is worked out once, with warnings)
        obs, info = self._envs.reset(np.array(rows, np.int32))
        if "lives" in info:
            self._lives = _with_rows(rows, self._lives, info["lives"])
        return obs if seeds[0] is not None else map_arrays(partial(_with_rows, rows), self.obs, obs)

    def _step(self, actions: np.ndarray) -> Results:
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        self._lives = info.get("lives", self._lives)
        return obs, reward, terminated, truncated

    def render(self) -> np.ndarray:
        return self._envs.render()[0]

    def close(self) -> None:
        if self._envs is not None:
            self._envs.close()
        self._envs = None


def _config(task: str) -> dict[str, Any]:
    """The task's options, with their defaults."""
    envpool = require("envpool", "envpool")
    if task not in (tasks := envpool.list_all_envs()):
        advice = suggest(task, tasks) or "envpool.list_all_envs() names them."
        raise ConfigError(f"EnvPool has no task {task!r}. {advice}")
    try:
        return dict(envpool.make_spec(task).config._asdict())
    except ImportError as error:
        if "Qt" not in str(error):
            raise
        raise MissingExtraError(
            f"{task} needs Qt 5, which cannot be loaded. On Debian or Ubuntu, run: "
            "apt install libqt5gui5"
        ) from error


def _with_rows(rows: list[int], old: np.ndarray, new: np.ndarray) -> np.ndarray:
    merged = old.copy()
    merged[rows] = new
    return merged


def _mended(space: gym.Space) -> gym.Space:
    """EnvPool gives a float without bounds the smallest positive number as its lower one."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _mended(part) for key, part in space.items()})
    if isinstance(space, gym.spaces.Box) and space.low.dtype.kind == "f":
        dtype: Any = space.dtype
        if (space.low == np.finfo(dtype).tiny).all() and (space.high == np.finfo(dtype).max).all():
            return gym.spaces.Box(-np.inf, np.inf, space.shape, dtype)
    return space
