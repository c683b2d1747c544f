"""The contract of a file of recipes."""

from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import gymnasium as gym

from rlkit.agent.core.options import parse_options
from rlkit.common.errors import ConfigError
from rlkit.common.slots import SLOTS
from rlkit.hub.cookbook import Recipe, read_recipes
from rlkit.plugin import registry
from rlkit.plugin.catalog import PROGRAM
from rlkit.plugin.entry import Entry
from rlkit.plugin.specs import make_module
from rlkit.testing.report import BreachError
from rlkit.testing.subject import Subject

_ARGUMENTS = ("eval_env", "num_envs", "seed", "device", "pretraining", "env_kwargs", "wrappers")


def builds(subject: Subject) -> None:
    """The file can be read, and has a table with `steps` for each env."""
    if not _read(subject):
        raise BreachError("It has no recipes.", 'Add a table such as ["CartPole-v1"].')


def options(subject: Subject) -> None:
    """Each recipe names an agent and modules that exist, with options that they take."""
    faults = []
    for recipe in _read(subject):
        try:
            _check_options(recipe)
        except ConfigError as error:
            faults.append(f"[{recipe.env}] {error}")
    if faults:
        raise BreachError("\n".join(faults), "A misspelt key, or a plugin that is not installed.")


def trains(subject: Subject) -> None:
    """Each recipe builds its agent on its env, which takes some steps. With `env`, that env's."""
    for recipe in _runnable(subject):
        changes = dict(subject.arguments)
        if recipe.arguments.get("logger"):
            changes["run_dir"] = subject.path("run")
        try:
            with recipe.build(**changes) as agent:
                agent.train(subject.steps, progress=False)
        except Exception as error:
            error.add_note(f"That is in the recipe for {recipe.env}.")
            raise


def _read(subject: Subject) -> list[Recipe]:
    if subject.options:
        raise ConfigError(f"A recipe takes no options, but got {subject.options}.")
    if isinstance(subject.given, str):
        return read_recipes(registry.entry("recipe", subject.given))
    if isinstance(subject.given, Recipe):
        return [subject.given]
    path = Path(subject.given)
    return read_recipes(Entry("recipe", path.stem, path, PROGRAM, ""))


def _check_options(recipe: Recipe) -> None:
    cls, given = registry.get("agent", recipe.agent), recipe.arguments
    own = {key: value for key, value in given.items() if key not in (*SLOTS, *_ARGUMENTS)}
    parse_options(cls.__name__, cls.Options, own)
    for slot in SLOTS:
        spec = given.get(slot)
        if spec is not None and slot not in cls.slots:
            raise ConfigError(f"{cls.__name__} has no {slot}.")
        if isinstance(spec, str) or (isinstance(spec, dict) and "name" in spec):
            module = make_module(slot, spec)
            if not cls.slots[slot].takes(type(module)):
                raise ConfigError(cls.slots[slot].misfit(cls.__name__, slot, module))


def _runnable(subject: Subject) -> list[Recipe]:
    """The recipes with an id in place of each pattern."""
    recipes, env = _read(subject), subject.env
    if env is not None:
        fitting = [r for r in recipes if isinstance(env, str) and fnmatchcase(env, r.env)]
        if not fitting:
            tables = ", ".join(recipe.env for recipe in recipes)
            raise BreachError(f"No table is for {env!r}.", f"env must be an id in: {tables}.")
        return [replace(min(fitting, key=lambda r: r.env != env), env=env)]
    return [replace(recipe, env=_example(recipe.env)) for recipe in recipes]


def _example(pattern: str) -> str:
    if not set(pattern) & set("*?["):
        return pattern
    ids = [env for env in (*gym.registry, *registry.names("env")) if fnmatchcase(env, pattern)]
    if not ids:
        raise BreachError(
            f"It could not run, as no known id matches {pattern}.", "Give one that does as env=."
        )
    return max(ids)  # the latest version


CLAUSES = [builds, options, trains]
