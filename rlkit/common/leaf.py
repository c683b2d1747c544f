"""The spaces that hold one array. To support another, register it with `leaf_of`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlkit.common.errors import SpaceError

Path = tuple[str | int, ...]
_MAX_SIZE = 2**28  # values in one leaf; a file that names a larger space is refused


@dataclass(frozen=True, eq=False)
class Leaf:
    """One array of a space. `low` and `high` are inclusive, and have its shape and dtype."""

    key: str
    path: Path
    kind: Literal["Box", "Discrete", "MultiDiscrete", "MultiBinary", "Text", "Prose"]
    shape: tuple[int, ...]
    dtype: np.dtype
    low: np.ndarray
    high: np.ndarray

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """For each value of a leaf that is not a Box, how many choices it has."""
        if self.kind == "Box":
            return ()
        return tuple((self.high.astype(np.int64) - self.low + 1).reshape(-1).tolist())

    @cached_property
    def is_image(self) -> bool:
        """Whether this is a Box of bytes with two or more axes."""
        return self.kind == "Box" and self.dtype == np.uint8 and len(self.shape) >= 2

    @property
    def float_shape(self) -> tuple[int, ...]:
        """The shape in which an encoder gets this leaf. Choices are one-hot."""
        if self.kind in ("Discrete", "MultiDiscrete"):
            return (sum(self.choices),)
        return self.shape or (1,)

    @property
    def layout(self) -> tuple[Any, ...]:
        """What a network built for this leaf depends on."""
        starts = None if self.kind == "Box" else self.low.tolist()
        return self.path, self.kind, self.shape, self.choices, starts, self.is_image

    def array(self, value: Any) -> np.ndarray:
        """A copy of `value` as an array of numbers, of whatever shape and dtype."""
        try:
            array = np.asarray(value).copy()
        except (TypeError, ValueError, RuntimeError) as error:
            raise SpaceError(f"{self.key} must be an array of {self}: {error}") from None
        if array.dtype.kind not in "biuf":
            raise SpaceError(f"{self.key} must be an array of {self}, but got {value!r:.80}.")
        return array

    def batch(self, value: Any, rows: int) -> np.ndarray:
        """A copy of `rows` values in this leaf's dtype. A cast never wraps or drops a fraction."""
        array = self.array(value)
        if array.shape != (rows, *self.shape):
            raise SpaceError(
                f"{self.key} must be {rows} × {self.shape} to fit {self}, "
                f"but has shape {array.shape}."
            )
        if array.dtype == self.dtype:
            return array
        with np.errstate(invalid="ignore", over="ignore"):
            cast = array.astype(self.dtype)
        if self.dtype.kind != "f" and (lost := cast != array).any():
            raise SpaceError(f"{self.key} holds {array[lost][0]}, which does not fit {self}.")
        return cast

    def value(self, row: np.ndarray) -> Any:
        """One row of a batch, as an environment takes it."""
        return row

    def values(self, array: np.ndarray) -> Any:
        """A whole batch, as a vector env takes it."""
        return array

    def find_fault(self, array: np.ndarray) -> tuple[int, str] | None:
        """The first row that a network could not take, and why. A Box may exceed its bounds."""
        if self.kind != "Box":
            good, rule = (array >= self.low) & (array <= self.high), f"is outside {self}"
        elif self.dtype.kind != "f":
            return None
        elif self.dtype.itemsize > 4:
            good, rule = np.abs(array) <= np.finfo(np.float32).max, "is not a finite float32"
        else:
            good, rule = np.isfinite(array), "is not finite"
        if good.all():
            return None
        where = tuple(np.argwhere(~good)[0])
        return int(where[0]), f"{self.key} holds {array[where]}, which {rule}"

    def to_json(self) -> dict[str, Any]:
        return {
            "type": self.kind,
            "shape": list(self.shape),
            "dtype": self.dtype.name,
            "low": _bound_to_json(self.low),
            "high": _bound_to_json(self.high),
        }

    def __str__(self) -> str:
        if self.kind == "Box":
            return f"Box{self.shape}" + ("" if self.dtype == np.float32 else f" of {self.dtype}")
        if self.kind == "MultiBinary":
            return f"MultiBinary{self.shape}"
        start = f", start={self.low.tolist()}" if self.low.any() else ""
        return f"{self.kind}({np.reshape(self.choices, self.shape).tolist()}{start})"


@singledispatch
def leaf_of(space: spaces.Space, key: str, path: Path) -> Leaf:
    """Describes a space that is neither a Dict nor a Tuple."""
    raise SpaceError(
        f"{key} is a {type(space).__name__} space, which rlkit cannot encode. Wrap the env so that "
        "it is a Box, Discrete, MultiDiscrete, MultiBinary or Text, or drop it with "
        "FilterObservation."
    )


@leaf_of.register
def _(space: spaces.Box, key: str, path: Path) -> Leaf:
    return _leaf(space, key, path, "Box", space.low, space.high)


@leaf_of.register
def _(space: spaces.Discrete, key: str, path: Path) -> Leaf:
    return _leaf(space, key, path, "Discrete", space.start, space.start + (space.n - 1))


@leaf_of.register
def _(space: spaces.MultiDiscrete, key: str, path: Path) -> Leaf:
    return _leaf(space, key, path, "MultiDiscrete", space.start, space.start + (space.nvec - 1))


@leaf_of.register
def _(space: spaces.MultiBinary, key: str, path: Path) -> Leaf:
    return _leaf(space, key, path, "MultiBinary", 0, 1)


def _leaf(space: spaces.Space, key: str, path: Path, kind: Any, low: Any, high: Any) -> Leaf:
    shape, dtype = tuple(int(n) for n in space.shape or ()), np.dtype(space.dtype)
    if 0 in shape:
        raise SpaceError(f"{key} has shape {shape}, which holds nothing. Remove it.")
    return Leaf(key, path, kind, shape, dtype, *(np.full(shape, b, dtype) for b in (low, high)))


def leaf_from_json(data: Mapping[str, Any]) -> spaces.Space:
    """The space that `Leaf.to_json` described."""
    kind, shape, dtype = data["type"], tuple(data["shape"]), np.dtype(data["dtype"])
    if math.prod(shape) > _MAX_SIZE or dtype.kind not in "biuf":
        raise SpaceError(f"A space of shape {shape} and dtype {dtype} cannot be read.")
    low, high = (_bound_from_json(data[end], shape, dtype) for end in ("low", "high"))
    if kind == "Box":
        return spaces.Box(low, high, shape, dtype.type)
    if kind == "Discrete":
        typed: dict[str, Any] = {} if dtype == np.int64 else {"dtype": dtype.type}
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), **typed)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
    raise SpaceError(f"There is no space of type {kind!r:.80}.")


def _bound_to_json(bound: np.ndarray) -> list[Any]:
    """One value if all are equal. JSON has no infinity, so that is text."""
    flat = bound.reshape(-1)
    values = flat[:1] if (flat == flat[0]).all() else flat
    return [value if math.isfinite(value) else str(value) for value in values.tolist()]


def _bound_from_json(values: list[Any], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    flat = np.array([float(v) if isinstance(v, str) else v for v in values], dtype)
    return np.full(shape, flat[0], dtype) if len(flat) == 1 else flat.reshape(shape)
