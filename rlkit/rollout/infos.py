"""Reads a vector env's infos, which are a list of dicts or a dict of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.actions import ActionCodec
from rlkit.env.layers import LIFE_LOST
from rlkit.rollout.reader import MASK, SUCCESS


def info_of(infos: Any, row: int) -> Mapping[str, Any]:
    """What rlkit reads of one env's info."""
    if isinstance(infos, list):
        return infos[row]
    return _entries(infos, row, (MASK, LIFE_LOST, *SUCCESS, "final_obs", "final_info"))


def plain_masks(infos: Any, actions: ActionCodec, count: int) -> np.ndarray | None:
    """All `count` masks at once if they are one flawless array. Others are read row by row."""
    column = infos.get(MASK) if isinstance(infos, dict) else None
    if type(column) is not np.ndarray or column.shape != (count, actions.mask_width):
        return None
    if column.dtype.kind not in "biuf" or not np.all(infos.get(f"_{MASK}", True)):
        return None
    masks = column.astype(bool, order="C")
    return None if (masks != column).any() or actions.without_choice(masks).any() else masks


def _entries(columns: Mapping[str, Any], row: int, keys: Any) -> dict[str, Any]:
    found = {}
    for key in keys:
        if key in columns and (f"_{key}" not in columns or columns[f"_{key}"][row]):
            column = columns[key]
            if isinstance(column, Mapping):
                inner = [name for name in column if not str(name).startswith("_")]
                found[key] = _entries(column, row, inner)
            else:
                found[key] = column[row]
    return found
