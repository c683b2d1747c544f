"""The options of what is registered, with their defaults, as --set takes them."""

import dataclasses
import inspect
from typing import Any

from rlkit.common.schedules import Schedule
from rlkit.plugin.entry import Entry

_PREFIXES = {"agent": "", "exporter": "", "env": "env_kwargs."}
_SUPPLIED = ("env_id", "foreign_env")  # by rlkit, to an env's function


def defaults_of(entry: Entry) -> dict[str, str]:
    target = entry.load().Options if entry.kind == "agent" else entry.load()
    fields = dataclasses.fields(target) if dataclasses.is_dataclass(target) else ()
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    prefix = _PREFIXES.get(entry.kind, f"{entry.kind}.")
    return {
        prefix + name: as_typed(made.get(name, option.default))
        for name, option in inspect.signature(target).parameters.items()
        if option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL)
        if not (entry.kind == "env" and name in _SUPPLIED)
    }


def as_typed(value: Any) -> str:
    """A value in a form that --set takes."""
    if isinstance(value, Schedule):
        return f"{type(value).__name__.lower()}({value.start},{value.end},{value.steps})"
    if isinstance(value, tuple | list):
        return ",".join(map(as_typed, value)) or "[]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={as_typed(item)}" for key, item in value.items()) + "}"
    if isinstance(value, bool | None):
        return str(value).lower()
    return "(required)" if value is inspect.Parameter.empty else str(value)
