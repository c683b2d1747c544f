"""How a ring lays out its rows, in memory and in files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MAX_ENVS = 2**20
_PIECE_BYTES = 2**24

#: What n-step returns need of a row. `next` and `previous` are distances in serial numbers to the
#: neighbouring steps of its episode, or 0 where there is none.
LINK = np.dtype(
    [
        ("next", "i4"),
        ("previous", "i4"),
        ("env", "i4"),
        ("reward", "f4"),
        ("terminated", "u1"),
        ("truncated", "u1"),
        ("first", "u1"),
    ],
    align=True,
)


class Column(NamedTuple):
    """One array of a row. It lies in the row's record, or in a pool as `depth` equal frames."""

    dtype: np.dtype
    shape: tuple[int, ...]
    depth: int = 0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def frame_bytes(self) -> int:
        return self.nbytes // self.depth


@dataclass(frozen=True)
class Layout:
    """A row's columns: the observation, `before`, the next observation, then `after`.

    An n-step transition takes the first two groups from its first row, and the others from its
    last. Only observations are pooled, each leaf in a pool of its own.
    """

    obs: tuple[Column, ...]
    before: tuple[Column, ...] = ()
    after: tuple[Column, ...] = ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return (*self.obs, *self.before, *self.obs, *self.after)

    @cached_property
    def split(self) -> int:
        """Where the next observation starts among the columns."""
        return len(self.obs) + len(self.before)

    @cached_property
    def pooled(self) -> tuple[int, ...]:
        """The observation leaves that have a pool."""
        return tuple(leaf for leaf, column in enumerate(self.obs) if column.depth)

    @cached_property
    def record(self) -> np.dtype:
        """A packed row: each column's values or frame ids, with no padding."""
        return np.dtype(
            [("", "u4", (c.depth,)) if c.depth else ("", c.dtype, c.shape) for c in self.columns]
        )

    def fields(self, records: np.ndarray) -> list[np.ndarray]:
        """A view of each column of `records`, which are contiguous bytes."""
        rows = records.reshape(-1).view(self.record)
        return [rows[name] for name in self.record.names or ()]

    def unpack(self, records: np.ndarray, pools: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The columns of rows that `Ring.pack` gave."""
        columns = self.fields(records)
        for leaf, frames in zip(self.pooled, pools, strict=True):
            dtype, shape, _ = self.obs[leaf]
            for at in (leaf, self.split + leaf):
                columns[at] = frames[columns[at]].view(dtype).reshape(-1, *shape)
        return columns

    @cached_property
    def piece_rows(self) -> int:
        """How many rows to unpack at a time, where there may be too many for all at once."""
        return max(1, _PIECE_BYTES // sum(column.nbytes for column in self.columns))
