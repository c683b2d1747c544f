"""Recipes: the settings for one agent on one task, or on each task of a suite.

A file of them is registered under the kind "recipe". It has a table for each id or pattern of ids,
with the keys of a config file.
"""

import tomllib
import warnings
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.options import Count, check_value
from rlkit.common.schedules import parse_schedule
from rlkit.common.slots import SLOTS
from rlkit.env.makers import registered
from rlkit.plugin import registry
from rlkit.plugin.entry import Entry

if TYPE_CHECKING:
    from rlkit.agent import Agent


@dataclass(frozen=True)
class Recipe:
    agent: str
    env: str
    steps: int
    arguments: dict[str, Any]  # for the agent's constructor
    source: str  # where the settings come from
    trained: bool  # whether rlkit has been trained with it to the end
    plugin: str = "rlkit"

    def build(self, **changes: Any) -> "Agent":
        """A new agent with these settings, except for `changes`. Train it for `steps`."""
        saves = changes.get("run_dir") or changes.get("tag")
        own = {key: v for key, v in self.arguments.items() if saves or key != "save_every"}
        return registry.get("agent", self.agent)(self.env, **own | changes)

    def lasting(self, steps: int) -> "Recipe":
        """For another budget. Schedules that ended with the old one end with the new."""
        steps = check_value("steps", steps, Count)

        def stretch(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: stretch(item) for key, item in value.items()}
            schedule = parse_schedule(value) if isinstance(value, str) else None
            if schedule is None or schedule.steps != self.steps:
                return value
            return repr(replace(schedule, steps=steps))

        return replace(self, steps=steps, arguments=stretch(self.arguments))

    @property
    def owner(self) -> str:
        return "the hub" if self.plugin == "rlkit" else self.plugin

    def __str__(self) -> str:
        caveat = "" if self.trained else "; not trained to the end with rlkit"
        return f"{self.owner}'s recipe for {self.agent} on {self.env} ({self.source}{caveat})"


def recipes() -> list[Recipe]:
    """All of them. The `env` of one for a whole suite is a pattern, such as "ALE/*"."""
    found = []
    for entry in registry.entries("recipe"):
        try:
            found += read_recipes(entry)
        except ConfigError as error:
            warnings.warn(str(error), RlkitWarning, stacklevel=2)
    return found


def find_recipe(agent: str, env: str, name: str | None = None) -> Recipe | None:
    """The one for that id, or else the first whose pattern matches it, or None.

    Without a `name`, it is in a file named as the agent, from the plugin of the env or of the
    agent. So installing a plugin never changes how others' agents train on others' envs.
    """
    agent, env = check_value("agent", agent, str), check_value("env", env, str)
    known_as = "ALE/" + env if "NoFrameskip-" in env else env
    if (own := registered(env)) and own.plugin != "rlkit":
        known_as = own.name + "".join(env.partition("/")[1:])
    for fitting in _candidates(agent, env, name):
        if fitting := [r for r in fitting if fnmatchcase(known_as, r.env)]:
            return replace(min(fitting, key=lambda r: r.env != known_as), env=env)
    return None


def recipe(agent: str, env: str, name: str | None = None) -> Recipe:
    """The recipe for the pair, such as `recipe("ppo", "CartPole-v1")`, or a plugin's by `name`."""
    if found := find_recipe(agent, env, name):
        return found
    if name is not None:
        pairs = (f"{r.agent} on {r.env}" for r in read_recipes(registry.entry("recipe", name)))
        raise ConfigError(f"The recipe {name} is not for {agent} on {env}: {', '.join(pairs)}.")
    known = [r.env for fitting in _candidates(agent, env, None) for r in fitting]
    advice = suggest(env, known) or "The agent's defaults are a place to start."
    raise ConfigError(f"The hub has no recipe for {agent} on {env!r}. {advice}")


def read_recipes(entry: Entry) -> list[Recipe]:
    """Those in one registered file."""
    try:
        tables = tomllib.loads(entry.load().read_text("utf-8-sig"))
        return [_parse(entry, env, table) for env, table in tables.items()]
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"The recipe {entry.name!r} of {entry.plugin} cannot be read: {error}"
        ) from error


def _candidates(agent: str, env: str, name: str | None) -> list[list[Recipe]]:
    """The agent's recipes in each file that may be used, the likeliest file first."""
    player = registry.entry("agent", agent)
    if name is not None:
        files = [registry.entry("recipe", check_value("recipe", name, str))]
    else:
        owners = dict.fromkeys(entry.plugin for entry in (registered(env), player) if entry)
        files = [e for p in owners for e in registry.matches("recipe", f"{p}:{player.name}")]
    return [
        [r for r in read_recipes(file) if player in registry.matches("agent", r.agent)]
        for file in files
    ]


def _parse(entry: Entry, env: str, table: Any) -> Recipe:
    if not isinstance(table, dict):
        raise ConfigError(f'{env} is outside any table. Put it under ["ENV-ID"].')
    agent = check_value(f"{env}'s agent", table.pop("agent", entry.name), str)
    steps = check_value(f"{env}'s steps", table.pop("steps", None), Count)
    source = check_value(f"{env}'s source", table.pop("source", "its own settings"), str)
    trained = check_value(f"{env}'s trained", table.pop("trained", True), bool)
    table = {key: None if value == "none" else value for key, value in table.items()}
    table |= {slot: _as_meant(slot, table[slot], entry.plugin) for slot in SLOTS if slot in table}
    agent = registry.prefer("agent", agent, entry.plugin)
    return Recipe(agent, env, steps, table, source, trained, entry.plugin)


def _as_meant(slot: str, given: Any, plugin: str) -> Any:
    """With the names as `plugin` means them, also those of modules within a module."""
    if isinstance(given, str):
        return registry.prefer(slot, given, plugin)
    if isinstance(given, list):
        return [_as_meant(slot, member, plugin) for member in given]
    if not isinstance(given, dict):
        return given
    kinds = {"name": slot, "members": slot} | {kind: kind for kind in SLOTS}
    return {k: _as_meant(kinds[k], v, plugin) if k in kinds else v for k, v in given.items()}
