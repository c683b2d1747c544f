"""Turns settings into an agent's keyword arguments. The agent checks them; this only reads them."""

import types
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, Union, get_args, get_origin

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Natural, check_value, declared_options
from rlkit.common.slots import SLOTS
from rlkit.config.settings import Key, Setting, blamed_on, fold
from rlkit.config.values import parse_value
from rlkit.plugin import registry

_CHECKED_HERE = {"steps": Count, "seed": Natural, "eval_env": str}
_COMMON = {**_CHECKED_HERE, "device": str, "tag": str, "wrappers": tuple[Any, ...]}
_NOT_SETTINGS = {
    "agent": "Give it as the argument AGENT",
    "env": "Give it as the argument ENV, and its options as env_kwargs.NAME",
    "run_dir": "Use --out",
    "out": "Use --out",
    "self": "Remove it",
}


def to_arguments(settings: Sequence[Setting], options: Mapping[str, Any]) -> dict[str, Any]:
    """Nested keyword arguments, and "steps". `options` are the annotations of the agent's."""
    chosen = {s.key[0]: s for s in settings if s.key[0] in SLOTS and s.key[1:] == ("name",)}
    arguments: dict[str, Any] = {}
    for setting in settings:
        key, annotation = _declared(setting, {**options, **_COMMON}, chosen)
        table = arguments
        for name in key[:-1]:
            table = table.setdefault(name, {})
        with blamed_on(setting.origin):
            table[key[-1]] = _read(setting, annotation)
    for slot in chosen:
        if len(arguments[slot]) == 1:
            arguments[slot] = arguments[slot]["name"]
    return arguments


def _declared(
    setting: Setting, options: Mapping[str, Any], chosen: Mapping[str, Setting]
) -> tuple[Key, Any]:
    """The key as its owner spells it, and the annotation of its value."""
    key = setting.key
    if key[0] in _NOT_SETTINGS:
        raise ConfigError(f"{setting.origin}: {key[0]} is not a setting. {_NOT_SETTINGS[key[0]]}.")
    level = 0
    if key[0] in SLOTS:
        level, options = 1, _module_options(key[0], chosen.get(key[0]))
        if key[0] == "logger" and len(key) > 2 and key[1] not in options:  # one among several
            with blamed_on(setting.origin):
                level, options = 2, declared_options(registry.get("logger", key[1]).__init__)[0]
    name = next((name for name in options if fold(name) == key[level]), key[level])
    is_whole = len(key) == level + 1
    if not is_whole and key[0] in _COMMON:
        raise ConfigError(f"{setting.origin}: {key[0]} has no parts. Set it as a whole.")
    return (*key[:level], name, *key[level + 1 :]), options.get(name, Any) if is_whole else None


def _module_options(slot: str, choice: Setting | None) -> dict[str, Any]:
    """The options of the chosen module, or of every module that could be the default."""
    modules = []
    if choice is None:
        # rlkit's come last, so that no plugin changes how their options are read.
        for entry in sorted(registry.entries(slot), key=lambda entry: entry.plugin == "rlkit"):
            with suppress(ConfigError):  # a broken module matters only once it is asked for
                modules.append(entry.load())
    else:
        with blamed_on(choice.origin):
            name = _read(choice, Any)
            if name is not None and not (slot == "logger" and isinstance(name, list)):
                modules.append(registry.get(slot, str(name)))
    options: dict[str, Any] = {}
    for module in modules:
        options.update(declared_options(module.__init__)[0])
    return options


def _read(setting: Setting, annotation: Any) -> Any:
    """The value in the form that the annotation asks for. With None, it stays as it was given."""
    value = setting.value
    if annotation is None:
        return value
    kinds = set(_kinds(annotation))
    text = value if isinstance(value, str) else setting.text
    if str in kinds and text is not None:
        if types.NoneType in kinds and text.lower() == "none":
            return None
        if not kinds & {int, float, bool, tuple}:
            return text.lower() if setting.key == ("device",) else text
    if isinstance(value, str) and setting.text is None:  # quoted in a file, as "none" has to be
        value = parse_value(value)
    if kinds <= {tuple, list, types.NoneType} and not isinstance(value, list | None):
        value = [value]
    if setting.key[0] in _CHECKED_HERE:
        return check_value(setting.key[0], value, annotation)
    return value


def _kinds(annotation: Any) -> Iterator[Any]:
    """The types that an annotation allows, without their parameters."""
    origin, args = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Union, types.UnionType):
        for member in args[:1] if origin is Annotated else args:
            yield from _kinds(member)
    else:
        yield tuple if origin is Sequence else origin or annotation
