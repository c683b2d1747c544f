"""Finds faults in a saved state at load, which would otherwise show only once training goes on."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.agent.core.envs import Envs
from rlkit.common.codec import Codec
from rlkit.common.nodes import nodes
from rlkit.common.transitions import Transitions

_ROWS = {"obs", "action", "reward", "next_obs", "terminated", "truncated", "env", "first"}
_KINDS = {"reward": "f", "terminated": "b", "truncated": "b", "env": "iu", "first": "b"}


def check_state(state: Mapping[str, Any], envs: Envs) -> None:
    """Raises ValueError for rows of experience, in any part, that these envs cannot have made."""
    for _, node in nodes(state):
        if isinstance(node, Mapping) and node.keys() >= _ROWS:
            _check_rows(Transitions.from_state_dict(node), envs)
    if recorded := state.get("recording", {}).get("rows"):
        count = len(recorded["first"])
        _check_array("first", recorded["first"], (count,), "b")
        if recorded["mask"] is not None:
            _check_array("mask", recorded["mask"], (count, envs.action.mask_width), "b")


def _check_rows(rows: Transitions, envs: Envs) -> None:
    count = len(rows)
    for name, kind in _KINDS.items():
        _check_array(name, getattr(rows, name), (count,), kind)
    if count and not 0 <= rows.env.min() <= rows.env.max() < envs.num_envs:
        raise ValueError(f"its rows name an env that is not among the {envs.num_envs}")
    _check_leaves(rows.obs, envs.obs, count)
    _check_leaves(rows.action, envs.action, count)
    if rows.next_obs != []:  # an archive does without them
        _check_leaves(rows.next_obs, envs.obs, count)
    if rows.mask is not None or rows.next_mask is not None:
        for mask in (rows.mask, rows.next_mask):
            _check_array("mask", mask, (count, envs.action.mask_width), "b")
    for name, extra in rows.extras.items():
        _check_array(name, extra, (count, *np.shape(extra)[1:]), "biuf")


def _check_leaves(arrays: Any, codec: Codec, count: int) -> None:
    for leaf, array in zip(codec.leaves, arrays, strict=True):
        _check_array(leaf.key, array, (count, *leaf.shape), "biuf")
    if fault := codec.find_fault(arrays):
        raise ValueError(fault[1])


def _check_array(name: str, array: Any, shape: tuple[int, ...], kinds: str) -> None:
    if not (isinstance(array, np.ndarray) and array.shape == shape and array.dtype.kind in kinds):
        raise ValueError(f"its rows' {name} is not an array of shape {shape} and the right type")
