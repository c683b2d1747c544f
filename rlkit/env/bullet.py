"""PyBullet's robots, from the pybullet-envs-gymnasium package."""

from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_value
from rlkit.env.layers import Adapter
from rlkit.env.makers import import_suite, require_spec
from rlkit.env.suite import SuiteEnvs, suite_envs, with_seed


def make_bullet_env(
    env_id: str = "AntBulletEnv-v0",
    num_envs: int = 1,
    device: Any = "cpu",
    seed: int = 0,
    parallel: bool = False,
    asynchronous: bool = False,
    **env_kwargs: Any,
) -> SuiteEnvs:
    """PyBullet tasks, to give to an agent. `env_id` may be as short as "Ant"."""
    env_id = _full_id(env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous or parallel}
    return suite_envs("bullet", env_id, **how, env_id=env_id, seed=seed, **env_kwargs)


def create(
    env_id: str = "AntBulletEnv-v0",
    *,
    seed: int = 0,
    render_mode: str | None = None,
    **env_kwargs: Any,
) -> gym.Env:
    """One env. This is what the registered name "bullet" stands for."""
    import_suite("bullet/", env_id)
    spec = require_spec(_full_id(env_id))
    if not str(spec.entry_point).startswith("pybullet_envs_gymnasium."):
        raise ConfigError(f"{env_id!r} is not a PyBullet env. Give the id itself to the agent.")
    if render_mode is not None:
        env_kwargs["render_mode"] = render_mode
    return with_seed(BulletAdapter(gym.make(spec, **env_kwargs)), seed)


class BulletAdapter(Adapter):
    """Resets twice at the start, so that an episode depends only on its seed, and replays.

    A robot's first reset comes before the floor is among its parts, which shifts what it observes.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.metadata = {**env.metadata, "replayable": True}

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        core: Any = self.unwrapped
        if core.scene is None:
            state = core.np_random.bit_generator.state
            core.reset()
            core.np_random.bit_generator.state = state
        return self.env.reset(seed=seed, options=options)

    def render(self) -> Any:
        frame: Any = self.env.render()
        return None if frame is None else frame.astype("uint8")


def _full_id(env_id: str) -> str:
    name = check_value("env_id", env_id, str).removeprefix("bullet/")
    return name if "-v" in name else f"{name.removesuffix('BulletEnv')}BulletEnv-v0"
