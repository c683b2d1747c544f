"""A benchmark's design, as a file, flags or Python give it: what varies, and what stays."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.benchmark.trial import Metric, is_object, label
from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import Count, Natural, check_value
from rlkit.common.schedules import Schedule
from rlkit.common.secrecy import redacted
from rlkit.common.slots import SLOTS
from rlkit.config.config_file import read_config
from rlkit.config.settings import Key, Setting, blamed_on, fold, leaves, merge
from rlkit.config.values import parse_value
from rlkit.plugin import registry

MAX_RUNS = 10_000
#: The settings that each name stands for.
Axis = dict[str, list[Setting]]
_SCALARS: dict[str, Any] = {
    "title": str,
    "episodes": Count,
    "stochastic": bool,
    "metric": Metric,
    "recipes": bool,
}
_AXES = ("agents", "tasks", "variants")
_KEYS = (*_AXES, "backbones", "grid", "seeds", "set", "steps", *_SCALARS)


@dataclass
class Design:
    title: str = ""
    episodes: int = 100
    stochastic: bool = False
    metric: Metric = "return"
    recipes: bool = True
    seeds: tuple[int, ...] = (1, 2, 3, 4, 5)
    agents: Axis = field(default_factory=dict)
    tasks: Axis = field(default_factory=dict)
    variants: Axis = field(default_factory=dict)
    grid: dict[Key, Axis] = field(default_factory=dict)
    common: list[Setting] = field(default_factory=list)
    flagged: list[Setting] = field(default_factory=list)  # common too, and beats tasks and agents

    def take(self, entries: Iterable[Setting], *, are_flags: bool = False) -> "Design":
        """Adds entries keyed as in a file. Flags replace the lists of agents and tasks."""
        axes: dict[str, Axis] = {name: {} for name in _AXES}
        common, seen = [], set[Key]()
        for entry in entries:
            with blamed_on(entry.origin):
                name, inner = fold(entry.key[0]), replace(entry, key=entry.key[1:])
                if name not in _KEYS:
                    hint = suggest(name, _KEYS, most=0) or "An agent's settings go under [set]."
                    raise ConfigError(f"A benchmark has no key {entry.key[0]!r}. {hint}")
                if name in axes:
                    _extend(axes[name], name, inner)
                elif name in ("set", "grid") and not inner.key:
                    if entry.value != {}:
                        raise ConfigError(f"{name} must be a table of settings.")
                elif name == "set":
                    common += [inner] if entry.value != {} else []
                elif name == "grid":
                    self._sweep(inner, seen)
                elif inner.key:
                    raise ConfigError(f"{name} has no parts. Set it as a whole.")
                elif name == "steps":
                    common.append(replace(entry, key=("steps",)))
                elif name == "backbones":
                    self._sweep(_backbones(entry), seen)
                elif name == "seeds":
                    self.seeds = _seeds(_typed(entry.value))
                else:
                    value = entry.value if name == "title" else _typed(entry.value)
                    setattr(self, name, check_value(name, value, _SCALARS[name]))
        for name, axis in axes.items():
            before: Axis = getattr(self, name)
            merged = {key: merge(before.get(key, []), own) for key, own in axis.items()}
            setattr(self, name, before | merged if name == "variants" else merged or before)
        (self.flagged if are_flags else self.common).extend(common)
        return self

    def _sweep(self, entry: Setting, seen: set[Key]) -> None:
        values = entry.value if isinstance(entry.value, list) else [entry.value]
        if entry.identity in seen:
            raise ConfigError(f"The grid has {'.'.join(entry.key)} twice. Keep one list.")
        seen.add(entry.identity)
        axis: Axis = {}
        for value in values:
            if (name := _point_name(entry.identity, redacted(value, entry.key[-1]))) in axis:
                raise ConfigError(f"The grid has {name} twice. Remove one, or name two variants.")
            axis[name] = [Setting(k, v, entry.origin) for k, v in leaves(value, entry.key)]
        if not axis:
            raise ConfigError(f"The grid has no values for {'.'.join(entry.key)}. Give some.")
        self.grid[entry.identity] = axis


def from_file(path: Path) -> list[Setting]:
    return read_config(path, empty_tables=True)


def from_python(given: Mapping[str, Any]) -> Iterator[Setting]:
    """Keys of settings may have dots, as in --set. The names of tasks and variants are whole."""
    for name, table in given.items():
        if name in _AXES and isinstance(table, Mapping):
            for member, own in table.items():
                origin = f"{name}[{member!r}]"
                if not isinstance(own, Mapping):
                    own = {name[:-1].replace("task", "env"): own} if name != "variants" else own
                yield from _settings((name, str(member)), own, origin)
        elif table is not None:
            yield from _settings((name,), table, name)


def _settings(key: Key, table: Any, origin: str) -> Iterator[Setting]:
    for whole, value in leaves(_plain(table), key, empty_tables=True):
        parts = (part for name in whole[len(key) :] for part in str(name).split("."))
        yield Setting((*key, *parts), value, origin)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Schedule | Path):
        return repr(value) if isinstance(value, Schedule) else str(value)
    return value


def _extend(axis: Axis, kind: str, entry: Setting) -> None:
    """`entry` is a list of names, or one setting of one member, or a member with none."""
    if len(entry.key) > 1:
        axis.setdefault(entry.key[0], []).append(replace(entry, key=entry.key[1:]))
    elif entry.key and entry.value == {}:
        axis.setdefault(entry.key[0], [])
    elif entry.key or kind == "variants":
        raise ConfigError(f"Each of the {kind} is a table of settings, such as [{kind}.NAME].")
    else:
        for member in entry.value if isinstance(entry.value, list) else [entry.value]:
            if not (callable(member) or (isinstance(member, str) and member.strip())):
                maker = "classes" if kind == "agents" else "functions that make an env"
                raise ConfigError(
                    f"{kind} must be a list of names, or in Python of {maker}, but has "
                    f"{member!r:.80}."
                )
            name = member.strip() if isinstance(member, str) else label(member)
            if name in axis:
                raise ConfigError(f"{kind} has {name} twice. Remove one, or give each a name.")
            key = ("agent" if kind == "agents" else "env",)
            axis[name] = [Setting(key, member, entry.origin)] if callable(member) else []
    if not all(name.strip() for name in axis):
        raise ConfigError(f"One of the {kind} has no name. Give it one.")


def _backbones(entry: Setting) -> Setting:
    """A grid of them. Text that names no kind of backbone is a local model."""
    given = entry.value if isinstance(entry.value, list) else [entry.value]
    tables = [
        {"name": "local", "model": one}
        if isinstance(one, str) and not registry.matches("backbone", one)
        else one
        for one in given
    ]
    return Setting(("backbone",), tables, entry.origin)


def _seeds(value: Any) -> tuple[int, ...]:
    """A number of seeds, which then start at 1, or a list of them."""
    if not isinstance(value, list):
        if (count := check_value("seeds", value, Count)) > MAX_RUNS:
            raise ConfigError(f"{count:,} seeds are over the limit. For one, write [{count}].")
        return tuple(range(1, count + 1))
    seeds = check_value("seeds", value, tuple[Natural, ...])
    if not seeds or len(set(seeds)) < len(seeds):
        raise ConfigError(f"seeds must list each seed once, but got {value!r:.80}.")
    return seeds


def _typed(value: Any) -> Any:
    return parse_value(value) if isinstance(value, str) else value


def _point_name(key: Key, value: Any) -> str:
    """Such as "prioritized", "no planner" or "lr=0.001"."""
    if key[0] not in SLOTS or key[1:] != ("name",):
        return f"{'.'.join(key)}={_spelled(value)}"
    if value is None or fold(str(value)) == "none":
        return f"no {key[0]}"
    if not isinstance(value, dict):
        return _spelled(value)
    options = dict(value)
    name = options.pop("name", key[0])
    name = options.pop("model", name) if key[0] == "backbone" else name
    return f"{name}({_spelled(options)[1:-1]})" if options else str(name)


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={_spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if is_object(value):
        return label(value)
    return value if isinstance(value, str) else str(value).lower()
