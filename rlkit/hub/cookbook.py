"""Recipes: the settings for one agent on one task, or on each task of a suite.

`recipes/AGENT.toml` has a table for each id or pattern of ids, with the keys of a config file.
"""

import tomllib
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import Count, check_value
from rlkit.common.schedules import parse_schedule
from rlkit.plugin import registry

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

    def __str__(self) -> str:
        caveat = "" if self.trained else "; not trained to the end with rlkit"
        return f"the hub's recipe for {self.agent} on {self.env} ({self.source}{caveat})"


def recipes() -> list[Recipe]:
    """All of them. The `env` of one for a whole suite is a pattern, such as "ALE/*"."""
    return [
        _parse(agent, env, table) for agent, text in _texts().items()
        for env, table in tomllib.loads(text).items()
    ]  # fmt: skip


def find_recipe(agent: str, env: str) -> Recipe | None:
    """The one for that id, or else the first whose pattern matches it, or None."""
    agent, env = check_value("agent", agent, str), check_value("env", env, str)
    known_as = "ALE/" + env if "NoFrameskip-" in env else env
    entry = registry.find("agent", registry.get("agent", agent))
    own = entry is not None and entry.plugin == "rlkit"
    fitting = [r for r in recipes() if own and entry and r.agent == entry.name]
    fitting = sorted(
        (r for r in fitting if fnmatchcase(known_as, r.env)), key=lambda r: r.env != env
    )
    return replace(fitting[0], env=env) if fitting else None


def recipe(agent: str, env: str) -> Recipe:
    """The recipe for the pair, such as `recipe("ppo", "CartPole-v1")`."""
    if found := find_recipe(agent, env):
        return found
    known = [r.env for r in recipes() if r.agent == agent.lower()]
    advice = suggest(env, known) or "The agent's defaults are a place to start."
    raise ConfigError(f"The hub has no recipe for {agent} on {env!r}. {advice}")


@cache
def _texts() -> dict[str, str]:
    paths = sorted(files("rlkit.hub").joinpath("recipes").iterdir(), key=lambda path: path.name)
    return {p.name[:-5]: p.read_text("utf-8") for p in paths if p.name.endswith(".toml")}


def _parse(agent: str, env: str, table: dict[str, Any]) -> Recipe:
    steps, source, trained = table.pop("steps"), table.pop("source"), table.pop("trained", True)
    table = {key: None if value == "none" else value for key, value in table.items()}
    return Recipe(agent, env, steps, table, source, trained)
