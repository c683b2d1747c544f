"""Rings and sum trees as state dicts. The format is the same in C++ and on the references."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.layout import LINK, MAX_ENVS, Layout
from rlkit.kernels.replay.ring import Ring
from rlkit.kernels.replay.sum_tree import SumTree

_SAVED = ("previous", "env", "reward", "terminated", "truncated", "first")  # `next` follows


def save_ring(ring: Ring, resident: int) -> dict[str, Any]:
    """A copy of the rows held, oldest first, with each frame once."""
    serials = np.arange(ring.added - len(ring), ring.added)
    links = ring.links(serials)
    records, pools = ring.pack(serials[-resident:])
    tail_serials, tail_obs = ring.tails()
    return {
        "added": ring.added,
        "links": {name: links[name].copy() for name in _SAVED},
        "records": records,
        "pools": pools,
        "tail_serials": tail_serials,
        "tail_obs": tail_obs,
    }


def load_ring(
    ring: Ring, state: Mapping[str, Any], layout: Layout, capacity: int, resident: int
) -> None:
    """Checks what `save_ring` gave, and fills an empty ring with it."""
    added = state["added"]
    _require(isinstance(added, int) and 0 <= added < 2**62, f"{added!r} is not a number of rows")
    links = _read_links(state["links"], min(added, capacity))
    records = _array(
        "records", state["records"], "u1", min(added, resident), layout.record.itemsize
    )

    _require(len(state["pools"]) == len(layout.pooled), "the number of frame pools is wrong")
    fields, pools = layout.fields(records), []
    for leaf, pool in zip(layout.pooled, state["pools"], strict=True):
        pools.append(_array("frames", pool, "u1", len(pool), layout.obs[leaf].frame_bytes))
        for ids in (fields[leaf], fields[layout.split + leaf]):
            _require((ids < len(pool)).all(), "a row names a frame that is not there")

    envs, width = len(state["tail_serials"]), sum(column.nbytes for column in layout.obs)
    tails = _array("tail_serials", state["tail_serials"], "i8", envs)
    tail_obs = _array("tail_obs", state["tail_obs"], "u1", envs, width)
    _require(envs <= MAX_ENVS and ((tails >= -1) & (tails < added)).all(), "a last row is unknown")
    held = np.flatnonzero(tails >= added - len(links))
    last = links[tails[held] - (added - len(links))]
    _require(((last["env"] == held) & (last["next"] == 0)).all(), "an env's last row is wrong")
    ring.restore(added, links, records, pools, tails, tail_obs)


def save_masses(tree: SumTree) -> np.ndarray:
    """The masses held, oldest first."""
    return tree.masses(tree.added - len(tree), tree.added)


def load_masses(tree: SumTree, masses: Any, rows: int) -> None:
    """Checks that `masses` are positive and one for each of `rows`, and adds them to `tree`."""
    masses = _array("priorities", masses, "f8", rows)
    _require((masses > 0).all(), "a priority is not above 0")
    tree.extend(masses)


def _read_links(saved: Mapping[str, Any], rows: int) -> np.ndarray:
    links = np.zeros(rows, LINK)
    for name in _SAVED:
        links[name] = _array(name, saved[name], LINK[name], rows)
    _require(np.isfinite(links["reward"]).all(), "a reward is not finite")
    _require(((links["env"] >= 0) & (links["env"] < MAX_ENVS)).all(), "an env is out of range")
    later = np.flatnonzero(links["previous"])
    gaps = links["previous"][later]
    _require(((gaps > 0) & (gaps <= later)).all(), "a link points outside the rows held")
    earlier = later - gaps
    links["next"][earlier] = gaps
    ended = (links["terminated"] | links["truncated"])[earlier]
    sound = (links["next"][earlier] == gaps) & (links["env"][earlier] == links["env"][later])
    _require(sound.all() and not ended.any(), "a link joins rows of different episodes")
    return links


def _array(name: str, value: Any, dtype: Any, *shape: int) -> np.ndarray:
    array = np.asarray(value)
    _require(
        array.dtype == dtype and array.shape == shape,
        f"{name} is {array.shape} of {array.dtype}, but must be {shape} of {np.dtype(dtype)}",
    )
    return np.ascontiguousarray(array)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise StorageError(fault)
