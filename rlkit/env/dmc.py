"""The DeepMind Control Suite, from pixels as DrQ-v2 sees it (Yarats et al. 2022), or from state."""

from collections.abc import Mapping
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

_VIDEO = 240, 320
_CAMERAS = {"quadruped": 2}  # the others' is 0


def make_dmc_env(
    env_id: str = "cartpole_balance",
    num_envs: int = 1,
    device: Any = "cpu",
    seed: int = 0,
    visualize_reward: bool = False,
    from_pixels: bool = True,
    height: int | None = None,
    width: int | None = None,
    frame_stack: int | None = None,
    action_repeat: int | None = None,
    asynchronous: bool = False,
    **options: Any,
) -> SuiteEnvs:
    """DeepMind Control tasks, to give to an agent. The arguments after `seed` are `create`'s."""
    env_id = full_id("dmc", env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    sizes = {"height": height, "width": width}
    sizes |= {"frame_stack": frame_stack, "action_repeat": action_repeat}
    options |= {name: size for name, size in sizes.items() if size is not None}
    options.update(visualize_reward=visualize_reward, from_pixels=from_pixels)
    return suite_envs("dmc", env_id, **how, env_id=env_id, seed=seed, **options)


@checked
def create(
    env_id: str = "cartpole_balance",
    *,
    seed: Natural = 0,
    from_pixels: bool = True,
    height: Count | None = None,
    width: Count | None = None,
    frame_stack: Count | None = None,
    action_repeat: Count | None = None,
    camera_id: Natural | None = None,
    visualize_reward: bool = False,
    task_kwargs: Mapping[str, Any] | None = None,
    render_mode: RenderMode = None,
) -> gym.Env:
    """One env. This is what the registered name "dmc" stands for.

    Args:
        env_id: The domain and the task, such as "cheetah_run".
        from_pixels: Pictures, with the channels first, in place of one vector of state.
        height, width: 84 by default.
        frame_stack, action_repeat: By default 3 and 2 from pixels, and both 1 from state.
        visualize_reward: Colours the body by the reward, which pixels then give away.
        task_kwargs: For the task itself, such as `time_limit` in seconds.
    """
    size = picture_size(from_pixels, height, width)
    suite = require_with_opengl("dm_control.suite", "dmc", env_id)
    tasks = {f"{domain}_{task}": (domain, task) for domain, task in suite.ALL_TASKS}
    name = env_id.removeprefix("dmc/")
    if name not in tasks:
        raise ConfigError(f"DeepMind Control has no task {name!r}. {suggest(name, tasks, 60)}")
    # A few tasks draw their model as they load, and every copy needs the same one.
    settings = {"random": 0, **(task_kwargs or {})}
    world = suite.load(*tasks[name], task_kwargs=settings, visualize_reward=visualize_reward)
    camera = _CAMERAS.get(tasks[name][0], 0) if camera_id is None else camera_id
    if camera >= world.physics.model.ncam:
        raise ConfigError(f"{name} has cameras 0 to {world.physics.model.ncam - 1}, not {camera}.")
    env = ControlEnv(world, size, camera, action_repeat or (2 if from_pixels else 1), render_mode)
    if from_pixels or render_mode:
        with needing_opengl(env_id):
            world.physics.render(1, 1, camera)
    return stacked(with_seed(env, seed), frame_stack or (3 if from_pixels else 1))


class ControlEnv(gym.Env):
    """A task with Gymnasium's API. Each episode is drawn from `np_random`, so it replays."""

    def __init__(
        self,
        world: Any,
        size: tuple[int, int] | None,
        camera: int,
        repeat: int,
        render_mode: str | None,
    ) -> None:
        self._world, self._size, self._camera, self._repeat = world, size, camera, repeat
        self.render_mode, fps = render_mode, 1 / (world.control_timestep() * repeat)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": fps, "replayable": True}
        actions = world.action_spec()
        low, high = (np.full(actions.shape, x, "f4") for x in (actions.minimum, actions.maximum))
        self.action_space = gym.spaces.Box(low, high)
        if size:
            self.observation_space = gym.spaces.Box(0, 255, (3, *size), np.uint8)
        else:
            width = sum(int(np.prod(part.shape)) for part in world.observation_spec().values())
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._world.task.random.seed(self.np_random.integers(2**32))
        return self._observe(self._world.reset()), {}

    def step(self, action: Any) -> Any:
        reward = 0.0
        for _ in range(self._repeat):
            moment = self._world.step(action)
            reward += float(moment.reward)
            if moment.last():
                break
        terminated = bool(moment.last() and moment.discount == 0)
        return self._observe(moment), reward, terminated, moment.last() and not terminated, {}

    def render(self) -> Any:
        return self._world.physics.render(*_VIDEO, self._camera) if self.render_mode else None

    def close(self) -> None:
        self._world.physics.free()

    def _observe(self, moment: Any) -> np.ndarray:
        if self._size:
            return self._world.physics.render(*self._size, self._camera).transpose(2, 0, 1).copy()
        parts = [np.ravel(part) for part in moment.observation.values()]
        return np.concatenate(parts, dtype=np.float32)
