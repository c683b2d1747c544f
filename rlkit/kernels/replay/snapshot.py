"""Rings and sum trees as state dicts. The format is the same in C++ and on the references."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.layout import LINK, MAX_ENVS, Layout
from rlkit.kernels.replay.ring import Ring
from rlkit.kernels.replay.sum_tree import SumTree

#: The part of a `LINK` that is saved. `next` follows from it.
SAVED_LINK = np.dtype([(name, LINK[name].newbyteorder("<")) for name in (LINK.names or ())[1:]])

Piece = tuple[np.ndarray, list[np.ndarray]]  # some rows' links, and their columns or else none


def save_ring(ring: Ring, since: int) -> dict[str, Any]:
    """A copy of the resident rows from `since` on, with each frame once."""
    serials = np.arange(since, ring.added)
    links = ring.links(serials)
    records, pools = ring.pack(serials)
    tail_serials, tail_obs = ring.tails()
    return {
        "added": ring.added,
        "held": len(ring),
        "links": {name: links[name].copy() for name in SAVED_LINK.names or ()},
        "records": records,
        "pools": pools,
        "tail_serials": tail_serials,
        "tail_obs": tail_obs,
    }


def saved_range(state: Mapping[str, Any]) -> tuple[int, int, int]:
    """Of a saved ring: its oldest row, the first that the state holds, and the next to come."""
    added, held, rows = state["added"], state["held"], len(state["links"]["env"])
    _require(isinstance(added, int) and 0 <= added < 2**62, f"{added!r} is not a number of rows")
    _require(isinstance(held, int) and rows <= held <= added, f"{held!r} is not a number of rows")
    return added - held, added - rows, added


def load_ring(
    ring: Ring, state: Mapping[str, Any], layout: Layout, earlier: Iterable[Piece] = ()
) -> None:
    """Checks what `save_ring` gave, and fills an empty ring with `earlier` rows and then that."""
    oldest, _, added = saved_range(state)
    ring.trim(oldest, oldest)
    for links, columns in chain(earlier, _pieces(state, layout)):
        _restore(ring, links, columns)
    _require((ring.added, len(ring)) == (added, added - oldest), "its number of rows is wrong")

    envs, width = len(state["tail_serials"]), sum(column.nbytes for column in layout.obs)
    tails = _array("tail_serials", state["tail_serials"], "i8", envs)
    tail_obs = _array("tail_obs", state["tail_obs"], "u1", envs, width)
    _require(envs <= MAX_ENVS and ((tails >= -1) & (tails < added)).all(), "a last row is unknown")
    held = np.flatnonzero(tails >= oldest)
    last = ring.links(tails[held])
    _require(((last["env"] == held) & (last["next"] == 0)).all(), "an env's last row is wrong")
    ring.restore_tails(tails, tail_obs)


def save_masses(tree: SumTree) -> np.ndarray:
    """The masses held, oldest first."""
    return tree.masses(tree.added - len(tree), tree.added)


def load_masses(tree: SumTree, masses: Any, rows: int) -> None:
    """Checks that `masses` are positive and one for each of `rows`, and adds them to `tree`."""
    masses = _array("priorities", masses, "f8", rows)
    _require((masses > 0).all(), "a priority is not above 0")
    tree.extend(masses)


def _pieces(state: Mapping[str, Any], layout: Layout) -> Iterator[Piece]:
    rows = len(state["links"]["env"])
    links = np.zeros(rows, SAVED_LINK)
    for name in SAVED_LINK.names or ():
        links[name] = _array(name, state["links"][name], LINK[name], rows)
    records = _array("records", state["records"], "u1", rows, layout.record.itemsize)

    _require(len(state["pools"]) == len(layout.pooled), "the number of frame pools is wrong")
    fields, pools = layout.fields(records), []
    for leaf, pool in zip(layout.pooled, state["pools"], strict=True):
        pools.append(_array("frames", pool, "u1", len(pool), layout.obs[leaf].frame_bytes))
        for ids in (fields[leaf], fields[layout.split + leaf]):
            _require((ids < len(pool)).all(), "a row names a frame that is not there")
    for at in range(0, rows, layout.piece_rows):
        piece = slice(at, at + layout.piece_rows)
        yield links[piece], layout.unpack(records[piece], pools)


def _restore(ring: Ring, saved: np.ndarray, columns: list[np.ndarray]) -> None:
    links = np.zeros(len(saved), LINK)
    links[list(SAVED_LINK.names or ())] = saved
    _require(np.isfinite(links["reward"]).all(), "a reward is not finite")
    _require(((links["env"] >= 0) & (links["env"] < MAX_ENVS)).all(), "an env is out of range")
    later, start = np.flatnonzero(links["previous"]), ring.added
    gaps = links["previous"][later]
    ring.restore(links, columns)
    earlier = ring.links(start + later - gaps)
    sound = (earlier["next"] == gaps) & (earlier["env"] == links["env"][later])
    ended = earlier["terminated"] | earlier["truncated"]
    _require(sound.all() and not ended.any(), "a link joins rows of different episodes")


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
