"""Checks what an environment returns, and copies it out of the environment's memory.

A single observation or mask is *frozen* into bytes the moment it arrives, and a batch is *thawed*
from those. For small arrays that costs half as much as writing rows into a batch.
"""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, Leaves
from rlkit.common.errors import RlkitWarning, SpaceError
from rlkit.common.leaf import Leaf
from rlkit.env.masks import MASK as MASK
from rlkit.env.masks import MASK_NAMES

SUCCESS = ("is_success", "success")
LARGEST = float(np.finfo(np.float32).max)
_NOTHING = bytearray()  # joining with it gives memory that can be written, as torch wants


class Reader:
    """Reads the results of envs with these spaces. A fault is a SpaceError that names its key."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self.codec = Codec(observation_space)
        self.actions = ActionCodec(action_space)
        #: Whether infos hold masks, as the first one decides.
        self.masked: bool | None = None
        leaves, leaf = self.codec.leaves, self.codec.leaves[0]
        self._shape = None if self.codec.nested else leaf.shape
        self._dtype = leaf.dtype
        self._floats = len(leaves) == 1 and leaf.dtype == np.float32
        edges = itertools.accumulate((x.size * x.dtype.itemsize for x in leaves), initial=0)
        self._columns = list(itertools.starmap(slice, itertools.pairwise(edges)))
        edges = itertools.accumulate(self.actions.mask_groups, initial=0)
        self._groups = list(itertools.starmap(slice, itertools.pairwise(edges)))

    def freeze(self, obs: Any) -> bytes:
        if type(obs) is np.ndarray and obs.shape == self._shape and obs.dtype == self._dtype:
            return obs.tobytes()
        return b"".join(map(_leaf_bytes, self.codec.leaves, self.codec.flatten(obs)))

    def thaw(self, frozen: Sequence[bytes]) -> Leaves:
        memory, rows = _NOTHING.join(frozen), len(frozen)
        if self._shape is not None:
            return [np.ndarray((rows, *self._shape), self._dtype, memory)]
        table = np.frombuffer(memory, np.uint8).reshape(rows, -1)
        return [
            table[:, columns].copy().view(leaf.dtype).reshape(rows, *leaf.shape)
            for leaf, columns in zip(self.codec.leaves, self._columns, strict=True)
        ]

    def find_fault(self, obs: Leaves) -> tuple[int, str] | None:
        """As `Codec.find_fault`, but quicker to clear the usual observation."""
        if self._floats and 0 not in np.isfinite(obs[0]).tobytes():
            return None
        return self.codec.find_fault(obs)

    def freeze_mask(self, info: Mapping[str, Any], final: bool = False) -> bytes:
        """The mask in `info`, empty for an env without masks. Nobody acts on a `final` one."""
        given = info.get(MASK)
        if self.masked is None:
            self.masked = given is not None
            if not self.masked and self.actions.mask_width:
                self._warn_of_unread_mask(info)
        if not self.masked:
            if given is None or final:
                return b""
            raise SpaceError(mask_comes_and_goes(present=True))
        if given is not None:
            mask = self.actions.mask_row(given).tobytes()
            if all(1 in mask[group] for group in self._groups):
                return mask
        if final:
            return b"\1" * self.actions.mask_width
        if given is None:
            raise SpaceError(mask_comes_and_goes(present=False))
        raise SpaceError(
            f"info['{MASK}'] allows no action, but the episode goes on. Allow one, or end it."
        )

    def _warn_of_unread_mask(self, info: Mapping[str, Any]) -> None:
        places = [f"info[{key!r}]" for key in sorted(MASK_NAMES) if key in info]
        for leaf in self.codec.leaves:
            is_named = leaf.path and leaf.path[-1] in {MASK, *MASK_NAMES}
            if is_named and leaf.size == self.actions.mask_width:
                places.append(leaf.key)
        if places:
            warnings.warn(
                f"{places[0]} looks like an action mask, but forbids nothing. Return its flags as "
                f"info['{MASK}'] from reset and step.",
                RlkitWarning,
                stacklevel=2,
            )

    def thaw_masks(self, frozen: Sequence[bytes]) -> np.ndarray | None:
        if not self.masked:
            return None
        return np.ndarray((len(frozen), self.actions.mask_width), bool, _NOTHING.join(frozen))


def mask_comes_and_goes(present: bool) -> str:
    now, before = ("present", "missing") if present else ("missing", "present")
    return (
        f"info['{MASK}'] is {now}, but was {before} before. Every env must give a mask on "
        "every reset and step, or none at all."
    )


def read_reward(reward: Any) -> float:
    if not isinstance(reward, int | float | np.floating | np.integer):
        array = np.asarray(reward)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise SpaceError(f"reward must be one number, but is {reward!r:.80}.")
        reward = array.item()
    number = float(reward)
    if not -LARGEST <= number <= LARGEST:
        raise SpaceError(f"reward is {number}, which is not a finite float32.")
    return number


def read_success(info: Mapping[str, Any]) -> bool | None:
    for key in SUCCESS:
        if info.get(key) is not None:
            return bool(np.all(info[key]))
    return None


def read_reset(result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict | list)):
        raise SpaceError(
            f"reset must return (obs, info), but returned {result!r:.80}. "
            "Convert an old Gym env with the shimmy package."
        )
    return result


def bad_step(result: Any) -> SpaceError:
    count = f"{len(result)} values" if isinstance(result, tuple) else f"{result!r:.80}"
    return SpaceError(
        f"step must return (obs, reward, terminated, truncated, info), but returned {count}. "
        "Convert an old Gym env with the shimmy package."
    )


def _leaf_bytes(leaf: Leaf, value: Any) -> bytes:
    array = value if type(value) is np.ndarray else leaf.array(value)
    if array.shape != leaf.shape:
        raise SpaceError(f"{leaf.key} has shape {array.shape}, but its space is {leaf}.")
    return (array if array.dtype == leaf.dtype else leaf.batch(array[None], 1)).tobytes()
