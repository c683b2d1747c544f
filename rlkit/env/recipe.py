"""Describes an environment as JSON, and reads such a description without trusting it."""

import importlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlkit.common.errors import ConfigError
from rlkit.env.layers import is_replayable, layers
from rlkit.env.makers import NAMED_CLASSES, find_spec, find_suite, name_class, registered
from rlkit.env.wrappers import Wrapping, gymnasium_name, gymnasium_wrapper
from rlkit.plugin import registry

_CHECKS = (gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)
_TUPLE = "__tuple__"
# Their options name a module to import, or a folder to write to.
_UNSAFE = ("GymV21Environment-v0", "GymV26Environment-v0", "RecordVideo")
_PATH_KEY = re.compile(r"(^|_)(path|file|filename|dir|directory|folder|root)s?$", re.IGNORECASE)
_LEADS_OUT = re.compile(r"^([/\\~]|[A-Za-z]:[/\\]|file:)|(^|[/\\])\.\.[/\\]")


def describe(
    name: str, kwargs: Mapping[str, Any], wrappers: Iterable[Wrapping]
) -> dict[str, Any] | None:
    """The recipe for an id, or None if a wrapper has no name or an option is not JSON."""
    named = [{**wrapping.options, "name": wrapping.name} for wrapping in wrappers]
    if any(wrapper["name"] is None for wrapper in named):
        return None
    bare = name.removeprefix("rlkit:")
    entry = registered(str(kwargs.get("env_id")) if bare == "gymnasium" else name)
    origin = {"from": [entry.plugin, entry.name]} if entry and entry.plugin != "rlkit" else {}
    try:
        return _to_json({"id": bare, "kwargs": dict(kwargs), "wrappers": named, **origin})
    except TypeError:
        return None


def describe_instance(env: gym.Env) -> dict[str, Any] | None:
    """The recipe for what `gym.make` and Gymnasium's wrappers made, or None for anything else."""
    core, *around = (layer for layer in layers(env)[::-1] if type(layer) not in _CHECKS)
    spec = gym.registry.get(core.spec.id) if core.spec else None
    if spec is None or not _makes_just(spec, type(core)):
        return None
    defaults = spec.kwargs
    kwargs = {k: v for k, v in core.spec.kwargs.items() if not _same(v, defaults.get(k, ...))}
    if find_suite(spec.id) == "atari":  # whose plain id would come back preprocessed
        kwargs["preprocess"] = False
    limit = None
    if around and type(around[0]) is gym.wrappers.TimeLimit:
        limit = around.pop(0)._max_episode_steps
    if limit != spec.max_episode_steps:
        kwargs["max_episode_steps"] = limit or -1
    if not all(hasattr(layer, "_saved_kwargs") for layer in around):
        return None
    wrappers = [Wrapping(gymnasium_name(type(w)), type(w), w._saved_kwargs) for w in around]
    return describe(spec.id, kwargs, wrappers)


def any_altered(envs: list[gym.Env]) -> bool:
    """Whether simulators of one recipe differ from a new one, as after `env.gravity = 20`.

    Other envs are not made a second time just to find out.
    """
    core = envs[0].unwrapped
    if core.spec is None or not is_replayable(envs[0]):
        return False
    with closing(type(core)(**core.spec.kwargs)) as new:
        return any(
            not _same(value, getattr(env.unwrapped, name, None))
            for name, value in vars(new).items()
            if isinstance(value, int | float | str | np.number | np.ndarray | gym.Space)
            and name != "mission"  # MiniGrid draws one in its constructor, and anew at each reset
            for env in envs
        )


def read(data: Any) -> tuple[str, dict[str, Any], list[dict[str, Any]]]:
    """The id, env_kwargs and wrappers in a recipe. Using them runs no code that it chose."""
    try:
        recipe = _from_json(data)
        name, kwargs, wrappers = recipe["id"], dict(recipe["kwargs"]), list(recipe["wrappers"])
        if "from" in recipe and name == "gymnasium":
            kwargs["env_id"] = _from_plugin(kwargs["env_id"], *recipe["from"])
        elif "from" in recipe:
            name = _from_plugin(name, *recipe["from"])
        env_id = check_saved_id(registry.prefer("env", name))
        wrapper_names = [wrapper["name"] for wrapper in wrappers]
    except ConfigError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ConfigError(f"{data!r:.120} does not describe an env. Pass the env.") from None
    for wrapper in wrapper_names:
        if wrapper in _UNSAFE or gymnasium_wrapper(wrapper) is None:
            raise ConfigError(
                f"The saved env has the wrapper {wrapper!r:.80}, which a file may not apply. "
                "Pass the env, with its wrappers."
            )
    return env_id, kwargs, wrappers


def paths_in(options: Any, key: str = "") -> Iterator[str]:
    """Each option, at any depth, that names a file or a folder by its key or by its text."""
    if isinstance(options, Mapping):
        for name, value in options.items():
            yield from paths_in(value, key if name == _TUPLE else name)
    elif isinstance(options, list | tuple):
        for value in options:
            yield from paths_in(value, key)
    elif isinstance(options, str) and (_PATH_KEY.search(key) or _LEADS_OUT.search(options)):
        yield f"{key}={options!r:.200}"


def refuse_paths(options: Any) -> None:
    """For options from a file. An env may read, write or run what it finds at a path."""
    for path in paths_in(options):
        raise ConfigError(
            f"The saved env has {path}, and a file may not choose a path on this machine. "
            "If you trust it, pass the env, with its env_kwargs."
        )


def check_saved_id(name: str) -> str:
    """The id without its module, if it can be made without importing code of a file's choosing."""
    if name in NAMED_CLASSES or registered(name):
        return name
    env_id = name.rpartition(":")[2]
    if env_id in _UNSAFE or not (find_suite(env_id) or find_spec(env_id)):
        raise ConfigError(
            f"The saved env {name!r:.80} is not among those registered here, and a file may not "
            "import code. Import what registers it first, or pass the env."
        )
    return env_id


def names_recipe(env: Any, recipe: Any) -> bool:
    """Whether `env` is the recipe's id. As "module:Id", it has that module imported."""
    if not (isinstance(env, str) and isinstance(recipe, Mapping)):
        return False
    module, _, name = env.rpartition(":")
    if name != str(recipe.get("id")).rpartition(":")[2]:
        return False
    if module and (entry := registered(env)):
        return bool([entry.plugin, entry.name] == recipe.get("from", ["rlkit", entry.name]))
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise ConfigError(f"The env {env} cannot be imported: {error}") from error
    return name_class(env) is None or env == recipe.get("id")


def _from_plugin(env_id: str, plugin: str, name: str) -> str:
    """The id as it has to be written here, where another plugin may have the same name."""
    entry = registry.saved("env", name, plugin)
    return registry.prefer("env", name, entry.plugin) + "".join(env_id.partition("/")[1:])


def _makes_just(spec: EnvSpec, kind: type) -> bool:
    """Whether the spec's entry point is this class, and it adds no wrappers of its own."""
    entry: Any = spec.entry_point
    if isinstance(entry, str):
        module, _, name = entry.partition(":")
        return (
            name == kind.__name__
            and kind.__module__.startswith(module)
            and not spec.additional_wrappers
        )
    return entry is kind and not spec.additional_wrappers


def _same(a: Any, b: Any) -> bool:
    try:
        return bool(np.array_equal(a, b) if isinstance(a, np.ndarray) else a == b)
    except ValueError:  # arrays inside a container
        return False


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return {key: _to_json(item) for key, item in value.items()}
    if type(value) is list:
        return [_to_json(item) for item in value]
    if type(value) is tuple:
        return {_TUPLE: _to_json(list(value))}
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float and np.isfinite(value):
        return value
    raise TypeError(value)


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_json(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    if _TUPLE in value:
        return tuple(_from_json(value[_TUPLE]))
    return {key: _from_json(item) for key, item in value.items()}
