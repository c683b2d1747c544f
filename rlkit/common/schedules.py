"""Values that change with the step count. A schedule is data, so it saves and resumes."""

import math
import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlkit.common.errors import ConfigError, suggest

__all__ = ["Schedule"]


@dataclass(frozen=True)
class Schedule:
    """Moves from `start` to `end` over `steps` environment steps, then stays at `end`."""

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        values = (self.start, self.end, self.steps)
        if not all(map(_is_finite, values)):
            raise ConfigError(f"{self} needs finite numbers.")
        if self.steps < 1 or self.steps != int(self.steps):
            raise ConfigError(f"{self} needs a whole number of steps, at least 1.")
        for name, cast in (("start", float), ("end", float), ("steps", int)):
            object.__setattr__(self, name, cast(getattr(self, name)))

    def __call__(self, step: int) -> float:
        return self.end if step >= self.steps else self.between(step / self.steps)

    def between(self, progress: float) -> float:
        """The value at `progress`, which runs from 0 to 1."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        name = type(self).__name__.lower()
        if _SCHEDULES.get(name) is not type(self):
            raise ConfigError(f"{self} cannot be saved. Use Linear, Cosine or Exponential.")
        return {"schedule": name, "start": self.start, "end": self.end, "steps": self.steps}


class Linear(Schedule):
    """A straight line."""

    def between(self, progress: float) -> float:
        return self.start + (self.end - self.start) * progress


class Cosine(Schedule):
    """Half a cosine wave."""

    def between(self, progress: float) -> float:
        return self.end + (self.start - self.end) * (1 + math.cos(math.pi * progress)) / 2


class Exponential(Schedule):
    """A constant factor per step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start <= 0 or self.end <= 0:
            raise ConfigError(f"{self} needs a positive start and end. Use Linear to reach 0.")

    def between(self, progress: float) -> float:
        return self.start * (self.end / self.start) ** progress


_SCHEDULES = {"linear": Linear, "cosine": Cosine, "exponential": Exponential}
_CALL = re.compile(
    r"\s*(\w+)\(\s*(?:start\s*=)?([^,]+),\s*(?:end\s*=)?([^,]+),\s*(?:steps\s*=)?([^,]+)\)\s*"
)


def value_at(value: float | Schedule, step: int) -> float:
    """A number as it is, or a schedule's value at `step`."""
    return value(step) if isinstance(value, Schedule) else value


def parse_schedule(given: str | Mapping[str, Any]) -> Schedule | None:
    """Reads `linear(1e-3, 0, steps=1e5)`, a repr, or what `to_json` gives. Else None."""
    if isinstance(given, Mapping):
        if set(given) != {"schedule", "start", "end", "steps"}:
            return None
        name, *values = (given[key] for key in ("schedule", "start", "end", "steps"))
    elif match := _CALL.fullmatch(given):
        try:
            name, values = match[1], [float(text) for text in match.groups()[1:]]
        except ValueError:
            return None
    else:
        return None
    name = str(name).lower()
    if name not in _SCHEDULES:
        raise ConfigError(f"There is no schedule {name!r:.80}. {suggest(name, _SCHEDULES)}")
    return _SCHEDULES[name](*values)


def _is_finite(value: object) -> bool:
    if isinstance(value, int):  # which may be too large to convert
        return abs(value) < 1e308
    return isinstance(value, numbers.Real) and math.isfinite(value)
