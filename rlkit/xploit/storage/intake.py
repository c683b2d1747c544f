"""Checks what callers hand to a replay, before any of it is stored."""

from typing import Any

import numpy as np
from gymnasium import spaces
from torch import Tensor

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import SpaceError, StorageError
from rlkit.common.leaf import Leaf, leaf_of
from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.kernels.replay import ReplayKernels, Rule

_LARGEST = float(np.finfo(np.float32).max)
_INT64 = np.dtype(np.int64)
_REWARD = leaf_of(spaces.Box(-np.inf, np.inf, (), np.float32), "reward", ())


class Intake:
    """Turns the arguments of `add`, one row for each env, into checked transitions."""

    def __init__(self, context: Context, kernels: ReplayKernels) -> None:
        self._rows = rows = context.num_envs
        self._obs, self._action = context.obs, context.action
        self._next_obs = Codec(context.obs.space, "next_obs")
        self._leaves = (
            *self._obs.leaves,
            *self._next_obs.leaves,
            *self._action.leaves,
            _REWARD,
            *(_flags(name) for name in ("terminated", "truncated", "first")),
        )
        self._screen = kernels.screen([_rule(leaf, rows) for leaf in self._leaves])
        self._envs, self._never = np.arange(rows), np.zeros(rows, bool)

    def __call__(
        self,
        obs: Tree,
        action: Tree,
        reward: Any,
        next_obs: Tree,
        terminated: Any,
        truncated: Any,
        first: Any,
        mask: Any,
        next_mask: Any,
    ) -> Transitions:
        """The result may share the caller's memory, and hold float64 where float32 is meant."""
        values = self._obs.flatten(obs) + self._next_obs.flatten(next_obs)
        values += self._action.flatten(action)
        values += reward, terminated, truncated, self._never if first is None else first
        for at in self._screen.doubts(values):
            values[at] = self._check(self._leaves[at], values[at])
        reward, terminated, truncated, first = values[-4:]
        if mask is not None or next_mask is not None:
            mask, next_mask = self._check_masks(mask, next_mask, terminated | truncated)
        n = len(self._obs.leaves)
        return Transitions(
            values[:n],
            values[2 * n : -4],
            reward,
            values[n : 2 * n],
            terminated,
            truncated,
            self._envs,
            first,
            mask,
            next_mask,
        )

    def _check(self, leaf: Leaf, value: Any) -> np.ndarray:
        array = leaf.batch(value, self._rows)
        if fault := leaf.find_fault(array):
            raise SpaceError(f"{fault[1]} (env {fault[0]}). Nothing was added.")
        return array

    def _check_masks(
        self, mask: Any, next_mask: Any, ended: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if mask is None or next_mask is None:
            raise SpaceError("Only one of mask and next_mask was given. Give both, or neither.")
        rows, action = self._rows, self._action
        if not hasattr(next_mask, "__len__") or len(next_mask) != rows:
            raise SpaceError(f"next_mask must hold {rows} masks, one for each env.")
        after = np.array([action.mask_row(row) for row in next_mask])
        # A final observation may allow no action. A maximum over none would be -inf.
        after[action.without_choice(after) & ended] = True
        return action.accept_mask(mask, rows, True), action.accept_mask(after, rows, True)


def check_extras(rows: Transitions, context: Context) -> list[np.ndarray]:
    """The extras of `rows` that the context names, in its order."""
    kept = []
    for name, (_, shape) in context.extras.items():
        values = rows.extras.get(name)
        if values is None or np.shape(values) != (len(rows), *shape):
            given = "none" if values is None else f"one of shape {np.shape(values)[1:]}"
            raise StorageError(
                f"This agent needs each row's {name!r}, of shape {tuple(shape)}, but these rows "
                f"have {given}. Nothing was added. Store only rows that such an agent collected."
            )
        kept.append(values)
    return kept


def check_index(index: Any) -> np.ndarray:
    if type(index) is np.ndarray and index.dtype is _INT64 and index.ndim == 1:
        return index
    serials = as_array(index)
    if serials.ndim != 1 or (serials.dtype.kind not in "iu" and serials.size):
        raise StorageError(
            f"index is {serials.shape} of {serials.dtype}, but must be a vector of integers. "
            "Give a batch's index."
        )
    return serials.astype(np.int64, copy=False)


def check_update(index: Any, priority: Any) -> tuple[np.ndarray, np.ndarray]:
    """The arguments of `update` as vectors of one length: serial numbers, and float64."""
    serials, values = check_index(index), as_array(priority)
    if values.shape not in (serials.shape, (len(serials), 1)) or values.dtype.kind not in "biuf":
        raise StorageError(
            f"index names {len(serials)} rows, but priority is {values.shape} of {values.dtype}. "
            "Give one number for each row."
        )
    return serials, values.astype(np.float64, copy=False).ravel()


def check_plans(plans: Any, rows: int) -> np.ndarray:
    array = as_array(plans)
    if array.ndim != 2 or len(array) != rows or array.dtype.kind not in "biuf":
        raise StorageError(
            f"Plans for {rows} rows are {array.shape} of {array.dtype}. Give one vector a row."
        )
    return array


def check_range(priority: np.ndarray, low: float = -_LARGEST) -> float:
    """Refuses priorities below `low` or not finite as float32, and returns the highest."""
    highest = priority[priority.argmax()]  # quicker than max, and finds NaN too
    if not (priority[priority.argmin()] >= low and highest <= _LARGEST):
        at = int(np.argmin((priority >= low) & (priority <= _LARGEST)))
        rule = "finite" if low else "finite and not negative, such as an absolute TD error"
        raise StorageError(
            f"Priority {at} is {priority[at]}, but each must be {rule}. Nothing was updated."
        )
    return float(highest)


def as_array(values: Any) -> np.ndarray:
    """A tensor on any device, or anything else that NumPy reads, as an array."""
    try:
        if not isinstance(values, Tensor):
            return np.asarray(values)
        try:
            return values.numpy()
        except (RuntimeError, TypeError):  # it has a gradient, is on a GPU, or is bfloat16
            values = values.detach().cpu()
            return (values.double() if values.is_floating_point() else values).numpy()
    except (RuntimeError, TypeError, ValueError) as error:
        raise StorageError(f"{values!r:.80} is not an array of numbers: {error}") from None


def _flags(name: str) -> Leaf:
    return Leaf(name, (), "Box", (), np.dtype(bool), np.array(False), np.array(True))


def _rule(leaf: Leaf, rows: int) -> Rule:
    choices = None if leaf.kind == "Box" else (int(leaf.low.max()), int(leaf.high.min()))
    return Rule(leaf.dtype, (rows, *leaf.shape), choices)
