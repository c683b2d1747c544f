"""From an agent's name, an env's id and the user's settings to the agent's arguments."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.options import declared_options
from rlkit.config.arguments import to_arguments
from rlkit.config.config_file import read_config
from rlkit.config.environment import NamedEnv
from rlkit.config.settings import Setting, blamed_on, leaves, merge, parse_flag
from rlkit.hub.cookbook import Recipe, find_recipe, recipe
from rlkit.plugin import registry

DEFAULT_STEPS = 100_000
#: The options that a module takes from its agent unless it is given its own.
_SHARED = {"policy": ("hidden", "activation"), "distribution": ("epsilon",)}
_SHARED |= {"storage": ("gamma", "n_step")}
_TIERS = ("hot_capacity", "cold_capacity")
_HOT_SHARE = 1 / 11  # as in the hot/cold replay's defaults


@dataclass(frozen=True)
class Blueprint:
    """`arguments` may hold "steps". Build the agent inside `traced_to(settings)`."""

    cls: Any
    arguments: dict[str, Any]
    settings: list[Setting]
    recipe: Recipe | None
    env: NamedEnv

    @staticmethod
    def of(name: str, env: str, settings: list[Setting], *, use_recipe: bool) -> "Blueprint":
        cls = registry.get("agent", name)
        asked = [setting for setting in settings if setting.key[0] == "recipe"]
        settings = [setting for setting in settings if setting not in asked]
        found = _asked_for(asked[-1], name, env, use_recipe) if asked else None
        if found := found or (find_recipe(name, env) if use_recipe else None):
            settings = _over(found, settings)
        arguments = to_arguments(settings, declared_options(cls.Options)[0])
        named = NamedEnv.among(env, arguments)
        named.allow_local_modules()
        return Blueprint(cls, arguments, settings, found, named)


def gather(files: list[Path], assignments: list[str], own: dict[str, str | None]) -> list[Setting]:
    """Every setting given. Each file beats the one before it, and flags beat them all."""
    flags = [setting for assignment in assignments for setting in parse_flag(assignment)]
    for key, text in own.items():
        if text is not None:
            flags += parse_flag(f"{key}={text}", origin=f"--{key} {text:.80}")
    settings: list[Setting] = []
    for layer in (*map(read_config, files), flags):
        settings = merge(settings, layer)
    return settings


def _asked_for(setting: Setting, agent: str, env: str, use_recipe: bool) -> Recipe:
    with blamed_on(setting.origin):
        if not use_recipe:
            raise ConfigError("--no-recipe and --from use no recipe. Leave one of them out.")
        if setting.key != ("recipe",):
            raise ConfigError("recipe has no parts. Give the name of one.")
        return recipe(agent, env, setting.text or setting.value)


def _over(recipe: Recipe, settings: list[Setting]) -> list[Setting]:
    """The recipe's settings, beaten by the user's."""
    budget = to_arguments([s for s in settings if s.key == ("steps",)], {})
    recipe = recipe.lasting(budget.get("steps", recipe.steps))
    table = {"steps": recipe.steps, **recipe.arguments}
    origin = f"{recipe.owner}'s recipe (see --no-recipe)"
    for slot, *rest in (setting.key for setting in settings):
        if rest and rest[0] in _SHARED.get(slot, ()):
            table.pop(rest[0], None)
        if slot == "backbone" and rest in (["name"], ["layers"]):  # it brings its own defaults
            table = {key: value for key, value in table.items() if key not in ("encoder", "policy")}
    actors = next((s.value for s in settings if s.key == ("num_actors",)), 0)
    if isinstance(actors, int) and actors > table.get("num_envs", actors):
        table["num_envs"] = actors  # each needs one
    base = [Setting(key, value, origin) for key, value in leaves(table)]
    merged = merge(base, settings)
    return _kept_capacity(base, merged) + merged


def _kept_capacity(base: list[Setting], merged: list[Setting]) -> list[Setting]:
    """The recipe's capacity holds for another kind of replay too, so that only the kind differs."""
    given = {setting.key: setting.value for setting in merged}
    found = registry.matches("storage", str(given.get(("storage", "name"))))
    whole = next((s for s in base if s.key == ("storage", "capacity")), None)
    if whole is None or whole.key in given or len(found) != 1:
        return []
    options = declared_options(found[0].load().__init__)[0]
    if "capacity" in options:
        return [whole]
    if not options.keys() >= {*_TIERS}:
        return []
    own = to_arguments([s for s in merged if s.key[0] == "storage"], {})["storage"]
    rest = _other_tiers(whole.value, own if isinstance(own, dict) else {})
    return [replace(whole, key=("storage", tier), value=rows) for tier, rows in rest.items()]


def _other_tiers(capacity: int, own: dict[str, Any]) -> dict[str, int]:
    """Sizes for the tiers that have none in `own`, so that the two hold `capacity` rows."""
    missing = [tier for tier in _TIERS if tier not in own]
    if len(missing) == len(_TIERS):
        hot = max(round(capacity * _HOT_SHARE), 1)
        return dict(zip(_TIERS, (hot, capacity - hot), strict=True))
    taken = next(own[tier] for tier in _TIERS if tier in own)
    leaves_room = isinstance(taken, int | float) and 0 < taken <= capacity - 1
    return {tier: capacity - int(taken) for tier in missing if leaves_room}
