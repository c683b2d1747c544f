"""What a checkpoint's header or a run's config says of the agent, for people to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlkit.common.schedules import parse_schedule


def settings_tree(header: Mapping[str, Any]) -> dict[str, Any]:
    """Every option and module, with a module's options under its slot."""
    env = header["env"]
    tree = {"num_envs": env["num_envs"], **header["options"], **header["modules"]}
    if header["pretraining"]:
        tree["pretraining"] = True
    if recipe := env["train"]:
        tree |= {"env_kwargs": recipe["kwargs"], "wrappers": recipe["wrappers"] or None}
    return {key: _plain(value) for key, value in tree.items()}


def settings_of(header: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have a value or were given, each by its key in `--set`."""
    found = (pair for key, value in settings_tree(header).items() for pair in _dotted(key, value))
    return {k: v for k, v in found if v is not None or k in header["explicit"]}


def agent_name(header: Mapping[str, Any]) -> str:
    return header["agent"]["name"] or header["agent"]["class"]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() == {"kind", "name", "plugin", "config"}:
        return {"name": value["name"], **_plain(value["config"])}
    if value.keys() == {"kind", "name", "class"}:
        return {"name": value["class"]}
    if value.keys() in ({"float"}, {"__tuple__"}):
        return _plain(*value.values())
    if schedule := parse_schedule(value):
        return repr(schedule)
    return {key: _plain(item) for key, item in value.items()}


def _dotted(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict):
        yield key, value
        return
    for name, item in value.items():
        is_module = name == "name" and not key.startswith("env_kwargs")
        yield from _dotted(key if is_module else f"{key}.{name}", item)
