"""Refuses the settings that would do more than build an agent. Nothing here imports torch."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.schedules import parse_schedule
from rlkit.config.settings import fold
from rlkit.plugin import registry

_MODEL = "would load a language model or reach a server"
_PATH = "would read or write files"
_CODE = "would import or run code"
#: By the words in a key, at any depth, so that they hold for envs' and plugins' options too.
_BY_KEY = {
    _CODE: "code import module entry",
    _MODEL: "backbone judge url host port server endpoint address repo download",
    _PATH: "path file filename dir directory folder xml dataset preferences checkpoint tag",
}
_BY_VALUE = {"recordvideo": _PATH, "wandb": "would reach a server"}
_BY_VALUE |= dict.fromkeys(("human", "humanrendering"), "would open a window")
_ENVS = ("env", "eval_env", "env_id")


class UnsafeError(ConfigError):
    """What is proposed may be right, but is not to be built on a model's word."""


def screen(arguments: Mapping[str, Any]) -> None:
    """`arguments` has an agent's, with its "env". Text must be a name, an id or a schedule."""
    for key, value in _values(arguments, ()):
        named, shown = ".".join(key), f"{value!r:.60}"
        parts = set(re.split(r"[\W_]+", named.lower()))
        for why, signs in _BY_KEY.items():
            if parts & set(signs.split()):
                raise UnsafeError(f"{named} {why}.")
        if not isinstance(value, str):
            continue
        if fault := _against(value.strip(), key):
            raise UnsafeError(f"{named} is {shown}, which {fault}.")


def _values(value: Any, key: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _values(item, (*key, str(name)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, key)
    else:
        yield key, value


def _against(text: str, whole_key: tuple[str, ...]) -> str | None:
    top, key = fold(whole_key[0]), fold(whole_key[-1])
    # Only these are looked up in the registry. Elsewhere, "package:name" may be imported.
    kinds = ("env",) if key in _ENVS else registry.kinds if top in registry.kinds else ()
    head, slash, task = text.partition("/")
    plugin, colon, name = head.rpartition(":")
    if colon and plugin and any(registry.matches(kind, head) for kind in kinds):
        text = name + slash + task
    if ":" in text:
        return "would reach a server" if "://" in text else _CODE
    if key in _ENVS:
        if re.match(r"text(/|$)", text, re.IGNORECASE):
            return "is a text task, and would load a language model"
        if re.match(r"GymV2\dEnvironment", text):
            return _CODE
        return _PATH if re.search(r"^[/~.]|\.\.|\\", text) else None
    if why := _BY_VALUE.get(text.lower()):
        return why
    is_number = re.fullmatch(r"[\d\s.,_e+()\[\]-]*\d[)\]]?", text)
    is_name = re.fullmatch(r"[\w .+-]*" if key == "keys" else r"[\w ,+-]*", text)
    return None if is_number or is_name or _is_schedule(text) else "may name a file or a module"


def _is_schedule(text: str) -> bool:
    try:
        return parse_schedule(text) is not None
    except ConfigError:  # the agent will say what is wrong with it
        return True
