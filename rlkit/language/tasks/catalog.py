"""The ids of the text tasks: "text/" and a task's name, or a MiniGrid or BabyAI id."""

import pkgutil
from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import check_options
from rlkit.env.suite import SuiteEnvs, full_id, suite_envs
from rlkit.plugin.builtin import TEXT_TASKS

_GRIDS = ("BabyAI-", "MiniGrid-")


def make_text_env(
    env_id: str = "BabyAI-GoToLocalS5N2-v0",
    num_envs: int = 1,
    device: Any = "cpu",
    **options: Any,
) -> SuiteEnvs:
    """The envs of a text task, for an agent. Call the result to get one to step by hand."""
    name = full_id("text", env_id)
    how = {"num_envs": num_envs, "device": device, "asynchronous": False}
    return suite_envs("text", name, **how, env_id=name, **options)


def create(env_id: str = "text/BabyAI-GoToLocalS5N2-v0", **options: Any) -> gym.Env:
    """One env. `options` are those of the task's class."""
    name = full_id("text", env_id).removeprefix("text/")
    if name.startswith(_GRIDS):
        target, arguments = "grid:TextGrid", [name]
    elif name.lower() in TEXT_TASKS:
        target, arguments = TEXT_TASKS[name.lower()], []
    else:
        raise ConfigError(
            f"There is no text task {name!r}. {suggest(name, TEXT_TASKS)} A MiniGrid or BabyAI "
            "id works too, as in text/BabyAI-GoToLocalS5N2-v0."
        )
    cls = pkgutil.resolve_name(f"rlkit.language.tasks.{target}")
    return cls(*arguments, **check_options(f"text/{name}", cls.__init__, options))
