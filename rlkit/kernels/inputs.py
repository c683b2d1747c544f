"""Checks and conversions that come before a kernel, whether it runs in C++ or on its reference."""

import math
import sys
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import RlkitError

INT64_MAX = 2**63 - 1
_FLOAT64_MAX = sys.float_info.max


class KernelError(RlkitError, ValueError):
    """A kernel was given something that its formula is not defined for."""


def reals(name: str, values: ArrayLike, least: float = -math.inf) -> np.ndarray:
    """`values` as float64, each finite and at least `least`."""
    array = _numbers(name, values).astype(np.float64, copy=False)
    insist(np.isfinite(array), name, array, "finite")
    if least > -math.inf:
        insist(array >= least, name, array, f"at least {least:g}")
    return array


def integers(name: str, values: ArrayLike) -> np.ndarray:
    """`values` as int64. Floats must be whole."""
    array = _numbers(name, values)
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
        whole = (array == np.floor(array)) & (np.abs(array) < 2.0**63)
        insist(whole, name, array, "a whole number that fits int64")
    elif array.dtype.kind == "u":
        insist(array.astype(np.uint64) <= np.uint64(INT64_MAX), name, array, "within int64")
    return array.astype(np.int64, copy=False)


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """One finite number from `least` to `most`."""
    if not isinstance(value, Real) or not least <= _exact(value) <= min(most, _FLOAT64_MAX):
        bounds = f"from {least:g} to {most:g}" if most < math.inf else f"of at least {least:g}"
        raise KernelError(f"{name} is {value!r}, but must be one finite number {bounds}.")
    return float(value)


def count(name: str, value: Any, least: int = 0) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise KernelError(f"{name} is {value!r}, but must be an integer of at least {least}.")
    return int(value)


def flattened(**arrays: np.ndarray) -> tuple[tuple[int, ...], list[np.ndarray]]:
    """The shape that `arrays` broadcast to, and each of them as a vector of that many values."""
    shapes = {array.shape for array in arrays.values()}
    if len(shapes) == 1:
        return shapes.pop(), [array.ravel() for array in arrays.values()]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        given = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise KernelError(
            f"These shapes do not broadcast: {given}. Give each one value, or one per item."
        ) from None
    return shape, [np.broadcast_to(array, shape).ravel() for array in arrays.values()]


def result(name: str, values: np.ndarray, shape: tuple[int, ...]) -> Any:
    """A kernel's vector in `shape`, or as a Python number if that has no axes."""
    if not np.isfinite(values).all():
        raise KernelError(f"{name} overflows float64. Scale the inputs down.")
    return values.reshape(shape) if shape else values.item()


def insist(holds: np.ndarray, name: str, values: np.ndarray, wanted: str) -> None:
    """Names the first of `values` for which `holds` is false."""
    if not holds.all():
        place = np.unravel_index(np.argmin(holds), values.shape)
        index = f"[{', '.join(map(str, place))}]" if place else ""
        raise KernelError(f"{name}{index} is {values[place]}, but must be {wanted}.")


def _exact(value: Any) -> float:
    """A Python number. An int may be too large to convert, but compares exactly."""
    return value if isinstance(value, int) else float(value)


def _numbers(name: str, values: ArrayLike) -> np.ndarray:
    wanted = f"{name} must be a number or a regular array of numbers, of at most 64 bits"
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:  # ragged, or a tensor out of reach
        raise KernelError(f"{wanted}: {error}") from error
    if array.dtype.kind not in "biuf":
        raise KernelError(f"{wanted}, but has dtype {array.dtype}.")
    return array
