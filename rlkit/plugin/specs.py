"""Modules and options as JSON, for checkpoints and config files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context, Module
from rlkit.common.schedules import Schedule, parse_schedule
from rlkit.common.seeding import derive_seed
from rlkit.plugin import registry

__all__ = ["make_module"]

M = TypeVar("M", bound=Module)


def make_module(kind: str, spec: str | Mapping[str, Any]) -> Module:
    """An unbuilt module from its name, or from {"name": ..., option: value, ...}."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise ConfigError(f"The {kind} {spec!r:.80} needs a name, one of {registry.names(kind)}.")
    return registry.get(kind, name)(**options)


def make_members(owner: str, base: type[M], given: Any) -> list[M]:
    """The parts of a module that holds others: each a module, a name, or a dict with a name."""
    kind = base.kind
    if not isinstance(given, list | tuple) or not given:
        raise ConfigError(
            f"{owner}'s members must be a list of {kind}s, such as "
            f"{registry.names(kind)[-2:]}, but got {given!r:.80}."
        )
    members: Any = [make_module(kind, m) if isinstance(m, str | Mapping) else m for m in given]
    for member in members:
        if not isinstance(member, base):
            hint = f" Write {member.__name__}()." if isinstance(member, type) else ""
            raise ConfigError(
                f"{owner} takes {kind}s or their names, but got {member!r:.80}.{hint}"
            )
    return members


def bind_members(members: Sequence[M], context: Context) -> list[M]:
    """A built copy of each, with its own generator."""
    return [
        member.fresh().bind(replace(context, seed=derive_seed(context.seed, place)))
        for place, member in enumerate(members)
    ]


def module_to_json(module: Module) -> dict[str, Any]:
    """The module's registered name and config. The name is None if it has none."""
    cls = type(module)
    entry = registry.find(module.kind, cls)
    if entry is None or any(_unnamed(value) for value in module.config.values()):
        return {"kind": module.kind, "name": None, "class": module.summary().partition("(")[0]}
    config = {key: to_json(v, f"{cls.__name__}'s {key}") for key, v in module.config.items()}
    return {"kind": module.kind, "name": entry.name, "plugin": entry.plugin, "config": config}


def module_from_json(data: Mapping[str, Any]) -> Module:
    """Only a module: the arguments of an agent or an env could name code to run."""
    cls = registry.saved(data["kind"], data["name"], data["plugin"]).load()
    if not (isinstance(cls, type) and issubclass(cls, Module)):
        raise ConfigError(
            f"The {data['kind']} {data['name']!r} stands where only a module can, so it was not "
            "made. Restore the file from a copy."
        )
    return cls(**from_json(data["config"]))


def to_json(value: Any, what: str) -> Any:
    """An option's value as JSON that `from_json` turns back into it. `what` names it in errors."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, Schedule):
        return value.to_json()
    if isinstance(value, Module):
        return module_to_json(value)
    if isinstance(value, list | tuple):
        return [to_json(item, what) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json(item, what) for key, item in value.items()}
    raise ConfigError(
        f"{what} is {value!r:.80}, which cannot be saved. "
        "Options must be numbers, text, schedules or modules, or lists and dicts of them."
    )


def from_json(data: Any) -> Any:
    if isinstance(data, list):
        return [from_json(item) for item in data]
    if not isinstance(data, dict):
        return data
    if set(data) == {"float"} and isinstance(data["float"], str):
        return float(data["float"])
    if set(data) == {"kind", "name", "plugin", "config"}:
        return module_from_json(data)
    return parse_schedule(data) or {key: from_json(item) for key, item in data.items()}


def _unnamed(value: Any) -> bool:
    """Whether an option holds a network that only its owner can supply again."""
    if isinstance(value, Module):
        return module_to_json(value)["name"] is None
    if isinstance(value, Mapping | list | tuple):
        return any(map(_unnamed, value.values() if isinstance(value, Mapping) else value))
    return hasattr(value, "named_parameters")
