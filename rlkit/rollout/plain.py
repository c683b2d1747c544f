"""An environment's state as JSON scalars, lists, dicts and arrays, and back without loss."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd


def to_plain(value: Any) -> Any:
    """A copy in which each other type is a dict with one key, its tag. TypeError if it has none."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value.copy() if isinstance(value, np.ndarray) else {"scalar": np.array([value])}
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, list):
        return [to_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [[to_plain(key), to_plain(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": to_plain(list(value))}
    if isinstance(value, set):
        return {"set": to_plain(sorted(value, key=repr))}
    if isinstance(value, deque):
        return {"deque": [to_plain(list(value)), value.maxlen]}
    if isinstance(value, bytes):
        return {"bytes": np.frombuffer(value, np.uint8).copy()}
    if isinstance(value, RunningMeanStd):
        return {"moments": to_plain([value.mean, value.var, value.count])}
    raise TypeError(f"a value of type {type(value).__name__}")


def from_plain(value: Any) -> Any:
    """The inverse of `to_plain`."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list):
        return [from_plain(item) for item in value]
    if not isinstance(value, Mapping):
        return value
    ((tag, content),) = value.items()
    return _READERS[tag](from_plain(content))


def _moments(content: list[Any]) -> RunningMeanStd:
    moments = RunningMeanStd()
    moments.mean, moments.var, moments.count = content
    return moments


_READERS: dict[str, Any] = {
    "scalar": lambda array: array[0],
    "float": float,
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "deque": lambda content: deque(*content),
    "bytes": np.ndarray.tobytes,
    "moments": _moments,
}
