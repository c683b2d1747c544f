"""MiniGrid and BabyAI. The package is imported only when one of its envs is made."""

import io
import operator
import threading
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.wrappers.utils import create_zero_array

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, check_value
from rlkit.env.layers import Adapter
from rlkit.env.makers import import_suite, portable, require_spec
from rlkit.env.minigrid_view import observe
from rlkit.env.suite import SuiteEnvs, stacked, suite_envs, with_seed

_STDOUT = threading.Lock()


def make_minigrid_env(
    env_id: str = "MiniGrid-DoorKey-5x5-v0",
    num_envs: int = 8,
    fully_observable: bool = False,
    fully_numerical: bool = False,
    seed: int = 0,
    frame_stack: int = 1,
    device: Any = "cpu",
    asynchronous: bool = False,
    **env_kwargs: Any,
) -> SuiteEnvs:
    """MiniGrid or BabyAI envs, to give to an agent. With the defaults they are the plain id's.

    Args:
        fully_observable: The whole grid, in place of the agent's view.
        fully_numerical: The mission as MiniGrid's own word indices, in place of a string.
        seed: Mixed with the agent's seed, to choose the episodes.
        frame_stack: How many of the latest observations make one.
        env_kwargs: For the env itself, such as `max_steps`.
    """
    return suite_envs(
        "minigrid",
        env_id,
        num_envs=num_envs,
        device=device,
        asynchronous=asynchronous,
        env_id=env_id,
        fully_observable=fully_observable,
        fully_numerical=fully_numerical,
        seed=seed,
        frame_stack=frame_stack,
        **env_kwargs,
    )


def create(
    env_id: str = "MiniGrid-DoorKey-5x5-v0",
    *,
    fully_observable: bool = False,
    fully_numerical: bool = False,
    seed: int = 0,
    frame_stack: int = 1,
    render_mode: str | None = None,
    **env_kwargs: Any,
) -> gym.Env:
    """One env. This is what the registered name "minigrid" stands for."""
    env_id = check_value("env_id", env_id, str)
    frame_stack = check_value("frame_stack", frame_stack, Count)
    fully_observable = check_value("fully_observable", fully_observable, bool)
    fully_numerical = check_value("fully_numerical", fully_numerical, bool)
    if fully_numerical and (frame_stack > 1 or env_id.startswith("BabyAI-")):
        raise ConfigError(
            "fully_numerical=True works neither with frame_stack nor for BabyAI's words. Leave it "
            "out: agents turn the mission into numbers themselves."
        )
    import_suite("MiniGrid-", env_id)
    from minigrid import minigrid_env, wrappers

    spec = require_spec(env_id)
    entry = spec.entry_point
    kind = load_env_creator(entry) if isinstance(entry, str) else entry
    if not (isinstance(kind, type) and issubclass(kind, minigrid_env.MiniGridEnv)):
        raise ConfigError(f"{env_id!r} is not a MiniGrid env. Give the id itself to the agent.")
    if render_mode is not None:
        env_kwargs["render_mode"] = render_mode
    env = with_seed(MiniGridAdapter(gym.make(portable(spec), **env_kwargs)), seed)
    if fully_observable:
        env = wrappers.FullyObsWrapper(env)
    if fully_numerical:
        env = wrappers.DictObservationSpaceWrapper(env)
    return stacked(env, frame_stack)


class MiniGridAdapter(Adapter):
    """Reports success, and computes the same observations faster. An id gets it by itself."""

    def __init__(self, env: gym.Env) -> None:
        from minigrid.core.mission import MissionSpace
        from minigrid.minigrid_env import MiniGridEnv

        super().__init__(env)
        core: Any = env.unwrapped
        views = ("gen_obs", "gen_obs_grid", "get_view_exts")
        if all(getattr(type(core), name, None) is getattr(MiniGridEnv, name) for name in views):
            vars(core).setdefault("gen_obs", partial(observe, core))
        self._prints = hasattr(core, "gen_mission")  # BabyAI prints each level that it rejects
        if MissionSpace not in create_zero_array.registry:  # FrameStackObservation needs it
            create_zero_array.register(MissionSpace, lambda space: "")

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if not self._prints:
            return self.env.reset(seed=seed, options=options)
        with _STDOUT, redirect_stdout(io.StringIO()):
            return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        # MiniGrid compares the action with each of its own, which is slow for NumPy's integers.
        obs, reward, terminated, truncated, info = self.env.step(operator.index(action))
        if terminated or truncated:
            info = {"is_success": float(reward) > 0, **info}
        return obs, reward, terminated, truncated, info
