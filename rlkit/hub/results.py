"""Published results: each file in results/ is a set, named as the file."""

import warnings
from pathlib import Path

import numpy as np

from rlkit.common.bundled import bundled
from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.options import check_value
from rlkit.evaluation import Results, read_results
from rlkit.plugin import registry

CURVES = "recipes"  # the cheap recipes, with curves
FINAL = "recipes-final"  # every recipe that was trained to the end, without them


def result_sets() -> list[str]:
    """The names that `load_curves` and `load_scores` take."""
    return list(_files())


def load_curves(
    name: str | None = None, *, agent: str | None = None, env: str | None = None
) -> Results:
    """A set's runs, each with its score, curve, command and version. By default, the recipes'."""
    name = CURVES if name is None else name
    results = _select(name, agent, env)
    if not any(run.curve for run in results):
        raise ConfigError(f"These runs of the set {name!r} have no curves. Use load_scores.")
    return results


def load_scores(
    name: str | None = None, *, agent: str | None = None, env: str | None = None
) -> dict[str, np.ndarray]:
    """One agent's final scores on each task, as `rlkit.evaluation.Performance` takes them.

    By default they are those of all the trained recipes. `agent` is a method of the set.
    """
    name = FINAL if name is None else name
    results = _select(name, agent, env)
    if len(results.methods) != 1:
        raise ConfigError(
            f"The set {name!r} has several agents, whose scores cannot be pooled. "
            f"Give agent= one of: {', '.join(results.methods)}."
        )
    scores = results.scores(results.methods[0])
    if lacking := [str(run) for run in results if run.status != "done"]:
        warnings.warn(
            f"These runs have no score, and are left out: {'; '.join(lacking)}.",
            RlkitWarning,
            stacklevel=2,
        )
    return {task: values for task, values in scores.items() if values.size}


def read_set(name: str) -> Results:
    files = _files()
    if check_value("name", name, str) not in files:
        advice = suggest(name, files)
        if registry.matches("agent", name):
            advice = f"For that agent's runs, give agent={name!r}."
        raise ConfigError(f"The hub has no set of results {name!r}. {advice}")
    return read_results(files[name])


def _files() -> dict[str, Path]:
    files = (bundled("published") / "results").glob("[!.]*.jsonl")
    return dict(sorted((file.stem, file) for file in files))


def _select(name: str, agent: str | None, env: str | None) -> Results:
    results, owner = read_set(name), f"The set {name!r}"
    if check_value("agent", agent, str | None) is not None:
        alike = [method for method in results.methods if method.lower() == str(agent).lower()]
        if not alike:
            raise ConfigError(
                f"{owner} has no agent {agent!r}. {suggest(str(agent), results.methods)}"
            )
        method = agent if agent in alike else alike[0]
        results, owner = results.select(method), f"In the set {name!r}, {method}"
    if check_value("env", env, str | None) not in (None, *results.tasks):
        raise ConfigError(f"{owner} has no runs on {env!r}. {suggest(str(env), results.tasks)}")
    return results.select(task=env)
