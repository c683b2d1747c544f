"""Between rlkit's description of an env and the Gymnasium spec in a data set."""

import json
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import gymnasium as gym

from rlkit.common.errors import ConfigError
from rlkit.env import EnvSource
from rlkit_offline.catalog import read_metadata, reading


def env_of(dataset: str) -> tuple[str, dict[str, Any], list[dict[str, Any]]]:
    """The id, env_kwargs and wrappers of a data set's env, trusted as little as a checkpoint's.

    The id must be registered here already, and the spec's own entry points are never imported.
    """
    text = read_metadata(dataset).get("env_spec")
    if text is None:
        raise ConfigError(f"The data set {dataset} does not name its env. Give the env too.")
    with reading(dataset):
        spec = json.loads(text)
        name, kwargs = spec["id"].rpartition(":")[2], dict(spec.get("kwargs") or {})
        kwargs.pop("render_mode", None)
        wrappers = [_wrapper(dataset, given) for given in spec.get("additional_wrappers") or ()]
        limit, here = spec.get("max_episode_steps"), gym.registry.get(name)
        if limit != (here.max_episode_steps if here else None):
            kwargs["max_episode_steps"] = limit or -1
    try:
        EnvSource.from_json(
            {"id": name, "kwargs": kwargs, "wrappers": wrappers}, num_envs=1
        ).close()
    except ConfigError as error:
        raise ConfigError(f"The env of the data set {dataset} cannot be made. {error}") from error
    return name, kwargs, wrappers


def spec_of(recipe: Mapping[str, Any] | None) -> str | None:
    """The spec as JSON, if the env has one that can be written."""
    if recipe is not None:
        with suppress(TypeError, ValueError), closing(EnvSource.from_json(recipe, num_envs=1)) as s:
            spec = s.borrow()[0].spec
            return spec.to_json() if spec else None
    return None


def _wrapper(dataset: str, spec: Mapping[str, Any]) -> dict[str, Any]:
    if not spec["entry_point"].startswith("gymnasium.wrappers") or spec["kwargs"] is None:
        raise ConfigError(
            f"The env of the data set {dataset} has the wrapper {spec['entry_point']!r}, which a "
            "file may not apply. Give the env, with its wrappers."
        )
    return {**spec["kwargs"], "name": spec["name"]}
