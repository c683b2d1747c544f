"""The env suite: ids such as "pettingzoo/mpe2/simple_spread_v4", and parallel envs as objects."""

import importlib
from typing import Any
from weakref import WeakValueDictionary

import pettingzoo
from pettingzoo.env_registry.exceptions import FailedToImport, PettingZooRegistryError

from rlkit.common.errors import ConfigError, MissingExtraError, suggest
from rlkit_multiagent.env import TeamEnv

#: Atari's option names a folder to read, which a checkpoint may not choose.
_PATH_OPTION = "auto_rom_install_path"
#: One adapter for each env, so that rlkit notices an env that it is given twice.
_ADAPTERS: WeakValueDictionary[int, TeamEnv] = WeakValueDictionary()


def make(
    env_id: str = "pettingzoo",
    *,
    foreign_env: Any = None,
    render_mode: str | None = None,
    **env_kwargs: Any,
) -> TeamEnv:
    """The env of an id in PettingZoo's registry. The id chooses no module to import."""
    if foreign_env is not None:
        return _ADAPTERS.get(id(foreign_env)) or _ADAPTERS.setdefault(
            id(foreign_env), TeamEnv(foreign_env)
        )
    if _PATH_OPTION in env_kwargs:
        raise ConfigError(
            f"An id may come from a checkpoint, so it takes no {_PATH_OPTION}. Give a function "
            "that makes the env."
        )
    if render_mode is not None:
        env_kwargs["render_mode"] = render_mode
    try:
        return TeamEnv(pettingzoo.make("parallel", _find_spec(env_id), **env_kwargs))
    except FailedToImport as error:
        raise MissingExtraError(f"{env_id} cannot be made. {error}") from error


def _find_spec(env_id: str) -> pettingzoo.EnvSpec:
    task = env_id.partition("/")[2]
    family, _, name = task.partition("/")
    if family in ("mpe", "mpe2"):  # the package mpe2 registers its envs under "mpe"
        try:
            importlib.import_module("mpe2")
        except ImportError as error:
            raise MissingExtraError(
                f"{env_id} needs mpe2 ({error}). Run: pip install 'rlkit-multiagent[mpe]'"
            ) from error
        task = f"mpe/{name}"
    try:
        return pettingzoo.spec("parallel", task)
    except PettingZooRegistryError:
        known = [f"pettingzoo/{name}" for name in pettingzoo.parallel_registry]
        raise ConfigError(
            f"{env_id!r} names no parallel env in PettingZoo's registry. Write an id such as "
            "'pettingzoo/mpe2/simple_spread_v4', or first import the package that registers it. "
            + suggest(env_id, known, most=0)
        ) from None
