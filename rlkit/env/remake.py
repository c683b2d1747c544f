"""Makers for envs that the user has already made, so that workers can run copies of them."""

from contextlib import suppress
from typing import Any

from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rlkit.common.errors import ConfigError
from rlkit.env import recipe
from rlkit.env.makers import Maker, find_creator
from rlkit.env.wrappers import parse_wrappers


def from_recipe(data: Any, count: int) -> list[Maker] | None:
    with suppress(ConfigError):  # there is no recipe, or it has a wrapper that writes files
        name, kwargs, wrappers = recipe.read(data)
        return [Maker(name, find_creator(name), kwargs, parse_wrappers(wrappers))] * count
    return None


def from_functions(env: VectorEnv | None) -> list[Maker] | None:
    """A subclass or a vector wrapper may do more than the functions say."""
    if type(env) is not SyncVectorEnv and type(env) is not AsyncVectorEnv:
        return None
    return [Maker(f"The function env_fns[{i}]", make, {}, ()) for i, make in enumerate(env.env_fns)]
