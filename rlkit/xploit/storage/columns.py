"""Chooses how a replay lays out the leaves of its spaces."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError, StorageError
from rlkit.common.leaf import Leaf
from rlkit.common.module import Context
from rlkit.kernels.replay import Column, Layout

_LARGEST_INLINE = 256  # bytes; up to here, a second copy costs less than a second cache miss
_SMALLEST_FRAME = 16  # bytes; below this, ids take as much room as they save


def choose_layout(context: Context, frame_stack: int | None) -> Layout:
    """Pools stack frames and large leaves. `frame_stack` is the user's, or None for the env's."""
    leaves = context.obs.leaves
    if frame_stack is not None and all(leaf.shape[:1] != (frame_stack,) for leaf in leaves):
        raise ConfigError(
            f"frame_stack={frame_stack} needs an observation whose first axis has that length, "
            f"but it is {context.obs}. Give the length of the stack, or leave it out."
        )
    return Layout(
        tuple(_obs_column(leaf, frame_stack or context.frame_stack) for leaf in leaves),
        (
            *(Column(leaf.dtype, leaf.shape) for leaf in context.action.leaves),
            *(Column(np.dtype(dtype), tuple(shape)) for dtype, shape in context.extras.values()),
        ),
    )


def with_masks(layout: Layout, width: int) -> Layout:
    mask = Column(np.dtype(bool), (width,))
    return Layout(layout.obs, (*layout.before, mask), (mask,))


def describe(layout: Layout) -> list[str]:
    """The dtype and shape of each column."""
    return [f"{column.dtype.name}{list(column.shape)}" for column in layout.columns]


def with_depths(layout: Layout, depths: Sequence[Any]) -> Layout:
    """`layout`, cut into frames as a saved one was, whatever the present env says of stacks."""
    obs = tuple(c._replace(depth=int(depth)) for c, depth in zip(layout.obs, depths, strict=True))
    if any(column.depth not in (0, 1, *column.shape[:1]) for column in obs):
        raise StorageError(f"stacks of {list(depths)} frames do not fit the observation")
    return replace(layout, obs=obs)


def _obs_column(leaf: Leaf, frame_stack: int | None) -> Column:
    column = Column(leaf.dtype, leaf.shape)
    if leaf.shape[:1] == (frame_stack,) and column.nbytes >= _SMALLEST_FRAME * leaf.shape[0]:
        return column._replace(depth=leaf.shape[0])
    return column._replace(depth=int(column.nbytes > _LARGEST_INLINE))
