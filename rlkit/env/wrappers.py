"""Reads the ways of naming a wrapper."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError, RlkitError, suggest


@dataclass(frozen=True)
class Wrapping:
    """A wrapper with its options. `name` is None unless a config file could name it."""

    name: str | None
    wrapper: Callable[..., Any]
    options: Mapping[str, Any]

    def __call__(self, env: gym.Env) -> gym.Env:
        label = self.name or getattr(self.wrapper, "__name__", repr(self.wrapper))
        try:
            wrapped = self.wrapper(env, **self.options)
        except RlkitError:
            raise
        except Exception as error:
            raise ConfigError(
                f"The wrapper {label} with options {dict(self.options)!r:.200} cannot wrap {env}. "
                f"{type(error).__name__}: {error}"
            ) from error
        if not isinstance(wrapped, gym.Env):
            raise ConfigError(f"The wrapper {label} must return an Env, but gave {wrapped!r:.80}.")
        return wrapped


def parse_wrappers(given: Any) -> tuple[Wrapping, ...]:
    """Wrappers from the inside out. One that comes alone needs no list."""
    if given is None:
        return ()
    return tuple(map(_parse, given if isinstance(given, list | tuple) else [given]))


def gymnasium_wrapper(name: str) -> type | None:
    """The class of this name in gymnasium.wrappers."""
    found = getattr(gym.wrappers, name) if name in gym.wrappers.__all__ else None
    return found if isinstance(found, type) else None


def gymnasium_name(wrapper: object) -> str | None:
    """The inverse of `gymnasium_wrapper`."""
    name = getattr(wrapper, "__name__", "")
    return name if vars(gym.wrappers).get(name) is wrapper else None


def _parse(given: Any) -> Wrapping:
    wrapper, options = given, {}
    if isinstance(given, Mapping):
        options = dict(given)
        wrapper = options.pop("name", None)
        if isinstance(options.get("shape"), list):  # config files have no tuples
            options["shape"] = tuple(options["shape"])
    elif isinstance(given, partial) and not given.args:
        wrapper, options = given.func, given.keywords
    if isinstance(wrapper, str):
        return Wrapping(wrapper, _find(wrapper), options)
    if not callable(wrapper):
        raise ConfigError(
            f"{given!r:.80} is not a wrapper. Give a callable, a name from gymnasium.wrappers, "
            "'module:Class', or a dict such as {'name': 'TimeLimit', 'max_episode_steps': 100}."
        )
    return Wrapping(gymnasium_name(wrapper), wrapper, options)


def _find(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(":")
    try:
        if module:
            return getattr(importlib.import_module(module), attribute)
        found = gymnasium_wrapper(name)
    except (ImportError, AttributeError, TypeError, gym.error.Error) as error:
        raise ConfigError(f"The wrapper {name!r} cannot be imported: {error}") from error
    if found is None:
        nearest = suggest(name, set(gym.wrappers.__all__) - {"vector"})
        advice = nearest or "For one of your own, write 'module:Class'."
        raise ConfigError(f"There is no wrapper {name!r:.80} in gymnasium.wrappers. {advice}")
    return found
