"""The maker for any id."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_value
from rlkit.env.makers import find_creator, find_suite, registered
from rlkit.env.recipe import check_saved_id
from rlkit.env.suite import SuiteEnvs, suite_envs, with_seed


def make_env(
    env_id: str = "CartPole-v1",
    num_envs: int = 1,
    seed: int = 0,
    device: Any = "cpu",
    asynchronous: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    **more_kwargs: Any,
) -> SuiteEnvs:
    """The envs that an agent makes of this id, with their spaces known before there is an agent.

    Args:
        env_id: A Gymnasium id, "module:Id", or a suite's, such as "dmc/cheetah_run".
        seed: Mixed with the agent's seed, to choose the episodes.
        env_kwargs, more_kwargs: For the env itself.
    """
    find_creator(check_value("env_id", env_id, str))  # imports the module, which `create` may not
    env_id = env_id if registered(env_id) else env_id.rpartition(":")[2]
    how = {"num_envs": num_envs, "device": device, "asynchronous": asynchronous}
    options = {**(env_kwargs or {}), **more_kwargs}
    if taken := options.keys() & {*how, "env_id", "seed"}:
        raise ConfigError(
            f"env_kwargs has {min(taken)}, which is an argument of make_env. If the env takes it "
            "too, give the agent the id itself, with env_kwargs."
        )
    return suite_envs("gymnasium", env_id, **how, env_id=env_id, seed=seed, **options)


def create(
    env_id: str = "CartPole-v1",
    *,
    seed: int = 0,
    render_mode: str | None = None,
    **env_kwargs: Any,
) -> gym.Env:
    """One env. The id may come from a checkpoint, so it imports nothing."""
    env_id = check_saved_id(check_value("env_id", env_id, str))
    if render_mode is not None:
        env_kwargs["render_mode"] = render_mode
    if find_suite(env_id):
        return find_creator(env_id)(seed=seed, **env_kwargs)
    return with_seed(find_creator(env_id)(**env_kwargs), seed)
