"""robosuite's manipulation tasks (Zhu et al. 2020), from state or from a camera."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import Count, Natural
from rlkit.env.opengl import needing_opengl, require_with_opengl
from rlkit.env.suite import (
    RenderMode,
    SuiteEnvs,
    checked,
    full_id,
    picture_size,
    stacked,
    suite_envs,
    with_seed,
)

_VIDEO = 256, 256
_OURS = {"has_renderer": False, "use_camera_obs": False, "ignore_done": True, "hard_reset": True}


def make_robosuite_env(
    env_id: str = "Lift",
    num_envs: int = 1,
    device: Any = "cpu",
    seed: int = 0,
    asynchronous: bool = False,
    **options: Any,
) -> SuiteEnvs:
    """robosuite tasks, to give to an agent. `options` are those of `create`."""
    env_id = full_id("robosuite", env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    return suite_envs("robosuite", env_id, **how, env_id=env_id, seed=seed, **options)


@checked
def create(
    env_id: str = "Lift",
    *,
    seed: Natural = 0,
    robots: str | tuple[str, ...] | None = None,
    horizon: Count = 500,
    reward_shaping: bool = True,
    from_pixels: bool = False,
    camera: str = "agentview",
    height: Count | None = None,
    width: Count | None = None,
    frame_stack: Count | None = None,
    render_mode: RenderMode = None,
    **options: Any,
) -> gym.Env:
    """One env. This is what the registered name "robosuite" stands for.

    Args:
        robots: A Panda for each arm by default.
        horizon: The steps after which an episode is truncated.
        from_pixels: The camera's pictures, 84×84 by default, in place of one vector of state.
        frame_stack: By default 3 from pixels, and 1 from state.
        options: For the task itself, such as `control_freq` or `controller_configs`.
    """
    size = picture_size(from_pixels, height, width)
    with _quietly():
        robosuite = require_with_opengl("robosuite", "robosuite", env_id)
    task = env_id.removeprefix("robosuite/")
    if task not in (tasks := robosuite.environments.REGISTERED_ENVS):
        raise ConfigError(f"robosuite has no task {task!r}. {suggest(task, tasks)}")
    known = set(inspect.signature(tasks[task]).parameters)
    for name in options:
        if name in _OURS or name == "has_offscreen_renderer":
            raise ConfigError(
                f"{task}'s {name} cannot be set, because rlkit sets it. Leave it out."
            )
        if name not in known and "kwargs" not in known:
            raise ConfigError(f"{task} has no option {name!r}. {suggest(name, known)}")
    robots = robots or ("Panda",) * (2 if task.startswith("TwoArm") else 1)
    options |= {"robots": robots, "reward_shaping": reward_shaping, "has_offscreen_renderer": False}
    with _quietly():
        world = robosuite.make(task, seed=0, **_OURS, **options)
    if camera not in (cameras := world.sim.model.camera_names):
        raise ConfigError(f"{task} has no camera {camera!r}. {suggest(camera, cameras)}")
    world.has_offscreen_renderer = bool(from_pixels or render_mode)
    if world.has_offscreen_renderer:
        with needing_opengl(env_id), _quietly():
            world.reset()
    env = gym.wrappers.TimeLimit(RobosuiteEnv(world, size, camera, render_mode), horizon)
    return stacked(with_seed(env, seed), frame_stack or (3 if from_pixels else 1))


class RobosuiteEnv(gym.Env):
    """A task with Gymnasium's API. Each episode is drawn from `np_random`, so it replays."""

    def __init__(
        self, world: Any, size: tuple[int, int] | None, camera: str, render_mode: str | None
    ) -> None:
        self._world, self._size, self._camera, self.render_mode = world, size, camera, render_mode
        fps = world.control_freq
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps, "replayable": True}
        low, high = (bound.astype(np.float32) for bound in world.action_spec)
        self.action_space = gym.spaces.Box(low, high)
        if size:
            self.observation_space = gym.spaces.Box(0, 255, (3, *size), np.uint8)
        else:
            shape = self._observe(world.observation_spec()).shape
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        # In place, because the samplers of objects hold this generator too.
        drawn = np.random.default_rng(self.np_random.integers(2**63))
        self._world.rng.bit_generator.state = drawn.bit_generator.state
        self._free_renderer()
        with _quietly():
            return self._observe(self._world.reset()), {}

    def step(self, action: Any) -> Any:
        parts, reward, _, _ = self._world.step(np.asarray(action, np.float64))
        info = {"is_success": bool(self._world._check_success())}
        return self._observe(parts), float(reward), False, False, info

    def render(self) -> Any:
        return self._picture(*_VIDEO) if self.render_mode else None

    def close(self) -> None:
        self._free_renderer()
        self._world.close()

    def _free_renderer(self) -> None:
        """Left to the garbage collector, it would free the textures of whichever env drew last."""
        sim = self._world.sim
        if sim is not None and (renderer := sim._render_context_offscreen) is not None:
            renderer.gl_ctx.make_current()
            renderer.con.free()
            sim._render_context_offscreen = None

    def _observe(self, parts: dict[str, np.ndarray]) -> np.ndarray:
        if self._size:
            return self._picture(*self._size).transpose(2, 0, 1).copy()
        states = [parts[name] for name in sorted(parts) if name.endswith("-state")]
        return np.concatenate(states, dtype=np.float32)

    def _picture(self, height: int, width: int) -> np.ndarray:
        sim = self._world.sim
        sim._render_context_offscreen.gl_ctx.make_current()  # robosuite assumes there is one env
        return sim.render(camera_name=self._camera, height=height, width=width)[::-1]


@contextmanager
def _quietly() -> Iterator[None]:
    """robosuite logs advice on import, and each controller that it loads at every reset."""
    logger = logging.getLogger("robosuite_logs")

    def only_errors(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.ERROR

    logger.addFilter(only_errors)
    try:
        yield
    finally:
        logger.removeFilter(only_errors)
