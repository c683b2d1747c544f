"""What a run folder says of its run, and whether that run is going well."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlkit.common.codec import Codec, space_from_json
from rlkit.common.errors import CheckpointError
from rlkit.common.options import Count, check_value
from rlkit.doctor.findings import number
from rlkit.run.checkpoint import read_part
from rlkit.run.error_file import read_error
from rlkit.run.folder import find_checkpoint
from rlkit.run.manifest import read_manifest
from rlkit.run.metrics_file import METRICS, is_torn, read_metrics
from rlkit.run.run_config import CONFIG, read_config
from rlkit.run.stats import WINDOW

_GAIN = 0.25  # of the return's size, for it to count as a rise
_FALL = 0.75  # of a rise, for it to count as lost


class Series(NamedTuple):
    """One figure's finite values, and the steps at which they were logged."""

    steps: np.ndarray
    values: np.ndarray

    def late(self) -> "Series":
        """Its second half."""
        half = len(self.steps) // 2
        return Series(self.steps[half:], self.values[half:])

    def median(self) -> float:
        return float(np.median(self.values)) if len(self.values) else float("nan")

    def first(self, chosen: np.ndarray) -> int:
        """The step of the first chosen value."""
        return int(self.steps[chosen.argmax()])


class History:
    """A run's config and metrics. It builds no agent, and so needs no torch."""

    def __init__(self, folder: Path) -> None:
        try:
            config = read_config(folder)
            self.agent: str = config["agent"]["class"]
            self.is_builtin = config["agent"].get("plugin") == "rlkit"
            self.options, self.modules = dict(config["options"]), dict(config["modules"])
            self.env, self.pretraining = dict(config["env"]), bool(config["pretraining"])
            self.num_envs: int = check_value("num_envs", self.env["num_envs"], Count)
            self.title = f"{self.agent} on {self.env['name']}"
            self.obs = Codec(space_from_json(self.env["observation_space"]))
            self.actions = Codec(space_from_json(self.env["action_space"]), "action")
        except (ValueError, KeyError, TypeError, AttributeError, OSError) as error:
            why = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise CheckpointError(
                f"{folder / CONFIG} is damaged: {why}. Restore it from a copy."
            ) from None
        self.rows = read_metrics(folder)
        if not all(_is_number(row.get("steps")) for row in self.rows):
            raise CheckpointError(
                f"A row in the metrics of {folder} has no step count. Mend or delete that line."
            )
        self.steps = int(self.rows[-1]["steps"]) if self.rows else 0
        self.is_torn = is_torn(folder / METRICS)
        self.progress = _saved_progress(folder)
        self.failure = read_error(folder)

    def series(self, name: str) -> Series:
        pairs = [(row["steps"], row[name]) for row in self.rows if _is_number(row.get(name))]
        return Series(*np.array(pairs, float).reshape(-1, 2).T)

    def last(self, name: str, default: float = 0.0) -> float:
        values = self.series(name).values
        return float(values[-1]) if len(values) else default

    def option(self, name: str, default: float = 0.0) -> float:
        """A number, or the highest value of a schedule."""
        value = self.options.get(name)
        if isinstance(value, Mapping):
            return float(max(value["start"], value["end"]))
        return float(value) if _is_number(value) else default  # type: ignore[arg-type]

    def module(self, slot: str) -> tuple[str | None, Mapping[str, Any]]:
        """The name and config of a built-in module."""
        found = self.modules.get(slot, {})
        return (found["name"], found["config"]) if found.get("plugin") == "rlkit" else (None, {})

    @cached_property
    def returns(self) -> Series:
        """From when each env has had time to end an episode: the first to end are the shortest."""
        steps, values = self.series("episode_return")
        counts = self.series("episodes")
        enough = counts.values >= self.num_envs
        kept = steps >= (counts.first(enough) if enough.any() else 0)
        return Series(steps[kept], values[kept])

    @cached_property
    def goal(self) -> float | None:
        """The return at which the env's registration calls it solved."""
        recipe = self.env.get("train") or {}
        spec = gym.registry.get(recipe.get("id", ""))
        altered = recipe.get("kwargs") or recipe.get("wrappers")
        return None if spec is None or altered else spec.reward_threshold

    @cached_property
    def has_fallen(self) -> bool:
        """Whether the return rose, and has lost most of that."""
        values = self.returns.values
        if self.pretraining or self.last("episodes") < WINDOW / 2 or not len(values):
            return False
        start, best = values[0], values.max()
        return _rose(start, best, 2 * _GAIN) and best - values[-1] > _FALL * (best - start)

    @cached_property
    def is_well(self) -> bool | None:
        """Whether the return has risen and stayed up. None if the metrics cannot tell."""
        steps, values = self.returns
        if self.pretraining or not len(values):
            return None
        if self.has_fallen:
            return False
        if self.goal is not None and values[-1] >= self.goal - 0.1 * abs(self.goal):
            return True
        if _rose(values[0], values[-1], _GAIN):
            return True
        # The first row may come after the learning: in a fine-tuned run, or with a long log_every.
        counts = self.series("episodes")
        early = steps[0] <= 2_048 or (counts.values[counts.steps == steps[0]] <= WINDOW).any()
        from_scratch = early and not self.progress.get("fine_tuned") and not self.is_offline
        return False if (from_scratch and len(values) > 1) or self.goal is not None else None

    @property
    def is_offline(self) -> bool:
        """Whether it learned from given data, which it may have done before any episode."""
        return bool(self.progress.get("prior", {}).get("stored"))

    def course(self) -> str:
        """A sentence on the return."""
        values = self.returns.values
        if len(values) < 2:
            return ""
        return f"The return went from {number(values[0])} to {number(values[-1])}."


def _rose(start: float, end: float, share: float) -> bool:
    return bool(end - start > share * max(abs(start), abs(end)))


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _saved_progress(folder: Path) -> Mapping[str, Any]:
    """The checkpoint's counters, without its networks and replay. Empty if they cannot be read."""
    with suppress(CheckpointError, OSError, KeyError, ValueError):  # a live run replaces files
        checkpoint = find_checkpoint(folder)
        return read_part(checkpoint, read_manifest(checkpoint).parts["progress"])
    return {}
