"""The codec for actions, which also maps them to and from the policy's own units.

A *policy action* is one float32 row per environment, whatever the space. A choice is its index
from 0, and a bounded Box value lies in [-1, 1]; an unbounded one is left as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlkit.common.codec import Codec
from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf

__all__ = ["ActionCodec"]

UNBOUNDED = 1e9  # envs write "no bound" as the largest float about as often as infinity


class Arrays:
    """The operations that NumPy and torch spell differently. This is NumPy's spelling."""

    def constant(self, value: np.ndarray) -> Any:
        return value

    def cast(self, array: Any, dtype: np.dtype) -> Any:
        return array.astype(dtype, copy=False)

    def clip(self, array: Any, low: Any, high: Any) -> Any:
        return np.minimum(np.maximum(array, low), high)

    def join(self, arrays: Sequence[Any]) -> Any:
        return np.concatenate(arrays, axis=1)


NUMPY = Arrays()
_FLOAT32 = np.dtype(np.float32)


@dataclass(frozen=True)
class _Part:
    """One leaf's columns, and its map: environment action = policy action × scale + offset."""

    leaf: Leaf
    columns: slice
    bounded: np.ndarray
    scale: np.ndarray | None
    offset: np.ndarray | None
    limits: tuple[np.ndarray, np.ndarray] | None


class ActionCodec(Codec):
    """A codec with `decode` and `encode` for policy actions, and the layout of action masks."""

    def __init__(self, space: spaces.Space) -> None:
        super().__init__(space, "action")
        self._parts: list[_Part] = []
        self.width = 0
        for leaf in self.leaves:
            self._parts.append(_part(leaf, self.width))
            self.width += leaf.size
        maskable = all(leaf.kind in ("Discrete", "MultiDiscrete") for leaf in self.leaves)
        #: The sizes of the groups in a mask, one group per choice. Empty if none can apply.
        self.mask_groups = [n for leaf in self.leaves for n in leaf.choices] if maskable else []
        self.mask_width = sum(self.mask_groups)
        self._group_starts = np.cumsum([0, *self.mask_groups[:-1]])

    def unbounded(self) -> list[str]:
        """The keys of the Box leaves that lack a bound."""
        return [p.leaf.key for p in self._parts if p.leaf.kind == "Box" and not p.bounded.all()]

    def decode(self, action: Any, xp: Arrays = NUMPY) -> list[Any]:
        """Policy actions as the leaves of environment actions, always inside the space."""
        leaves = []
        for part in self._parts:
            leaf = part.leaf
            value = action[:, part.columns] if self.nested else action
            if part.scale is not None:
                value = value * xp.constant(part.scale)
            if part.offset is not None:
                value = value + xp.constant(part.offset)
            if part.limits is not None:
                value = xp.clip(value, xp.constant(part.limits[0]), xp.constant(part.limits[1]))
                if leaf.dtype.kind != "f":
                    value = value.round()
            leaves.append(xp.cast(value.reshape(-1, *leaf.shape), leaf.dtype))
        return leaves

    def encode(self, leaves: Sequence[Any], xp: Arrays = NUMPY) -> Any:
        """The leaves of environment actions as policy actions."""
        columns = []
        for part, value in zip(self._parts, leaves, strict=True):
            value = xp.cast(value, _FLOAT32).reshape(-1, part.leaf.size)
            if part.offset is not None:
                value = value - xp.constant(part.offset)
            if part.scale is not None:
                value = value / xp.constant(part.scale)
            columns.append(value)
        return xp.join(columns) if self.nested else columns[0]

    def uniform(self, rng: np.random.Generator, rows: int, mask: np.ndarray | None) -> np.ndarray:
        """Policy actions drawn evenly from those allowed; from [-1, 1] where unbounded."""
        if mask is not None:
            ranks = np.where(mask, rng.random(mask.shape), -1)
            groups = np.split(ranks, self._group_starts[1:], axis=1)
            return np.stack([group.argmax(1) for group in groups], 1).astype(np.float32)
        columns = [
            rng.integers(leaf.choices, size=(rows, leaf.size))
            if leaf.choices
            else rng.uniform(-1, 1, (rows, leaf.size))
            for leaf in self.leaves
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def mask_row(self, mask: Any) -> np.ndarray:
        """One environment's mask as flat booleans. It may come flat, or as one array per choice."""
        if not self.mask_width:
            raise SpaceError(
                f"An action mask needs Discrete or MultiDiscrete actions, but they are {self}."
            )
        try:
            flat = _flatten_mask(self.flatten(mask) if isinstance(mask, dict) else mask)
        except (TypeError, ValueError):
            flat = np.empty(0)
        row = flat.astype(bool)
        if len(row) != self.mask_width or (flat.dtype != bool and (row != flat).any()):
            raise SpaceError(
                f"An action mask for {self} must hold {self.mask_width} values of 0 or 1, "
                f"but got {mask!r:.120}."
            )
        return row

    def accept_mask(self, mask: Any, rows: int, batched: bool) -> np.ndarray:
        """A caller's mask, for one observation or for a batch, as checked (rows, width) flags."""
        if batched and (not hasattr(mask, "__len__") or len(mask) != rows):
            raise SpaceError(f"A batch of {rows} observations needs {rows} masks, one a row.")
        flags = np.array([self.mask_row(row) for row in (mask if batched else [mask])], bool)
        flags = flags.reshape(rows, self.mask_width)
        if (stuck := self.without_choice(flags)).any():
            raise SpaceError(f"The action mask in row {stuck.argmax()} allows no action.")
        return flags

    def without_choice(self, mask: np.ndarray) -> np.ndarray:
        """Which rows of a batch of masks leave some choice with no allowed value."""
        return ~np.all(np.logical_or.reduceat(mask, self._group_starts, axis=1), axis=1)


def _flatten_mask(mask: Any) -> np.ndarray:
    if isinstance(mask, list | tuple) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flatten_mask(part) for part in mask])
    flat = np.asarray(mask).reshape(-1)
    if flat.dtype.kind not in "biuf":
        raise TypeError
    return flat


def _part(leaf: Leaf, start: int) -> _Part:
    columns = slice(start, start + leaf.size)
    low, high = (bound.reshape(-1).astype(np.float64) for bound in (leaf.low, leaf.high))
    bounded = (low > -UNBOUNDED) & (high < UNBOUNDED)
    if leaf.kind != "Box":
        return _Part(leaf, columns, bounded, None, _unless(low, 0), None)
    ends = np.where(bounded, low, -1), np.where(bounded, high, 1)
    scale = np.where(ends[1] > ends[0], (ends[1] - ends[0]) / 2, 1)
    limits = _inward(low, np.inf), _inward(high, -np.inf)
    return _Part(leaf, columns, bounded, _unless(scale, 1), _unless(sum(ends) / 2, 0), limits)


def _unless(values: Any, neutral: float) -> np.ndarray | None:
    return None if (values == neutral).all() else values.astype(np.float32)


def _inward(bound: np.ndarray, inside: float) -> np.ndarray:
    """A bound as a finite float32 that is not outside the true one."""
    largest = np.finfo(np.float32).max
    rounded = bound.clip(-largest, largest).astype(np.float32)
    outside = rounded < bound if inside > 0 else rounded > bound
    return np.where(outside, np.nextafter(rounded, np.float32(inside)), rounded)
