"""Checks options against their annotations, so an agent or module only has to declare them."""

import inspect
import math
import numbers
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.schedules import Schedule, parse_schedule

__all__ = [
    "Count",
    "Fraction",
    "Natural",
    "NonNegative",
    "Positive",
    "Range",
    "Rate",
    "Scheduled",
    "ScheduledFraction",
    "Widths",
    "check_value",
]


@dataclass(frozen=True)
class Range:
    """Bounds for a number, or for both ends of a schedule."""

    low: float
    high: float = math.inf
    exclude_low: bool = False

    def holds(self, value: float | Schedule) -> bool:
        ends = (value.start, value.end) if isinstance(value, Schedule) else (value,)
        return all(
            self.low <= end <= self.high and not (self.exclude_low and end == self.low)
            for end in ends
        )

    def __str__(self) -> str:
        low = f"above {self.low:g}" if self.exclude_low else f"at least {self.low:g}"
        return low if self.high == math.inf else f"{low} and at most {self.high:g}"


Count = Annotated[int, Range(1)]
Natural = Annotated[int, Range(0)]
Positive = Annotated[float, Range(0, exclude_low=True)]
NonNegative = Annotated[float, Range(0)]
Fraction = Annotated[float, Range(0, 1)]
Rate = Annotated[float, Range(0, 1, exclude_low=True)]
Scheduled = Annotated[float | Schedule, Range(0)]
ScheduledFraction = Annotated[float | Schedule, Range(0, 1)]
Widths = tuple[Count, ...]


class _MismatchError(Exception):
    """The value does not fit the annotation."""


def check_value(name: str, value: Any, annotation: Any) -> Any:
    """`value` as the annotated type (1e6 as an int, a list as a tuple), or a ConfigError."""
    try:
        return _convert(value, annotation)
    except _MismatchError:
        wanted = _wanted(annotation)
        raise ConfigError(f"{name} must be {wanted}, but got {value!r:.200}.") from None


def check_options(owner: str, init: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks keyword arguments against the signature of `init`, a function or a dataclass."""
    known, open_ended = declared_options(init)
    for name in given:
        if name not in known and not open_ended:
            raise ConfigError(f"{owner} has no option {name!r:.80}. {suggest(name, known)}")
    return {
        name: check_value(f"{owner}'s {name}", value, known.get(name, Any))
        for name, value in given.items()
    }


@cache
def declared_options(init: Callable[..., Any]) -> tuple[dict[str, Any], bool]:
    """The annotation of each parameter of `init`, and whether it takes **kwargs too."""
    try:
        hints = get_type_hints(init, include_extras=True)
    except (NameError, TypeError):  # annotations that exist only for type checkers
        hints = {}
    parameters = inspect.signature(init).parameters.values()
    named = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    return (
        {name: hints.get(name, Any) for name in named if name != "self"},
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def _convert(value: Any, annotation: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        value = _convert(value, args[0])
        if all(value is None or r.holds(value) for r in args[1:] if isinstance(r, Range)):
            return value
    elif origin in (Union, types.UnionType):
        for member in sorted(args, key=lambda member: member is not type(value)):
            try:
                return _convert(value, member)
            except _MismatchError:
                continue
    elif origin is Literal:
        for choice in args:
            if str(choice).lower() == str(value).lower():
                return choice
    elif origin is tuple and args[1:] == (...,):
        if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
            return tuple(_convert(item, args[0]) for item in value)
    elif origin is tuple and isinstance(value, list):
        return tuple(value)
    elif annotation in (int, float):
        is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if is_number and abs(value) < 1e308 and (annotation is float or value == int(value)):
            return annotation(value)
    elif annotation is Schedule:
        if isinstance(value, str | Mapping):
            value = parse_schedule(value)
        if isinstance(value, Schedule):
            return value
    elif annotation not in (bool, str, types.NoneType) or isinstance(value, annotation):
        return value
    raise _MismatchError


def _wanted(annotation: Any) -> str:
    origin, args = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        bounds = "".join(f" ({r})" for r in args[1:] if isinstance(r, Range))
        return _wanted(args[0]) + bounds
    if origin in (Union, types.UnionType):
        return " or ".join(_wanted(member) for member in args)
    if origin is Literal:
        return " or ".join(repr(choice) for choice in args)
    if origin is tuple:
        if args[0] is Any:
            return "a list"
        return f"a sequence in which each is {_wanted(args[0])}"
    names = {
        int: "a whole number",
        float: "a finite number",
        bool: "true or false",
        str: "text",
        Schedule: "a schedule such as Linear(1e-3, 0, steps=100_000)",
        types.NoneType: "None",
    }
    return names.get(annotation, str(annotation))
