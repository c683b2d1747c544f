"""The one record of experience, which collectors yield and storages take."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import SpaceError, StorageError

__all__ = ["Transitions", "successors"]


@dataclass(slots=True)
class Transitions:
    """Real environment steps, one a row. Nobody writes to these arrays, so they can be shared.

    Each environment's rows are in time order, but one may appear twice or not at all.
    Observations and actions are raw: what the environment gave and took.
    """

    obs: Leaves
    action: Leaves
    reward: np.ndarray  # float32
    next_obs: Leaves  # at an episode's end, its true final observation
    terminated: np.ndarray  # bool
    truncated: np.ndarray  # bool
    env: np.ndarray  # int64: which environment made the row
    first: np.ndarray  # bool: `obs` starts an episode, even if the row before did not end one
    mask: np.ndarray | None = None  # bool (rows, mask width), for environments that give masks
    next_mask: np.ndarray | None = None  # all true where a final observation allows no action
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # from the actor, like log_prob

    def __len__(self) -> int:
        return len(self.reward)

    def __getitem__(self, rows: slice | np.ndarray) -> "Transitions":
        return _combine([self], lambda arrays: arrays[0][rows])

    @staticmethod
    def concatenate(parts: Sequence["Transitions"]) -> "Transitions":
        try:
            return _combine(parts, np.concatenate)
        except (ValueError, KeyError) as error:
            raise StorageError(
                f"Rows of experience with different columns cannot be joined ({error!r:.200}). "
                "If some came from a checkpoint, restore it from a copy."
            ) from error

    def state_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    @staticmethod
    def from_state_dict(state: Mapping[str, Any]) -> "Transitions":
        return Transitions(**state)


def successors(rows: Transitions) -> np.ndarray:
    """For each row, the later row that continues its episode, or -1."""
    order = np.argsort(rows.env, kind="stable")
    this, following = order[:-1], order[1:]
    ended = rows.terminated | rows.truncated
    continues = (rows.env[this] == rows.env[following]) & ~ended[this] & ~rows.first[following]
    successor = np.full(len(rows), -1)
    successor[this[continues]] = following[continues]
    return successor


def check_first(first: Any, rows: int) -> np.ndarray:
    """A caller's marks of where episodes start: one for all rows, or one for each."""
    with suppress(ValueError):  # ragged
        flags = np.asarray(first)
        if flags.shape in ((), (rows,)) and flags.dtype.kind in "biuf":
            return flags
    raise SpaceError(f"first must be one bool, or {rows} of them, but got {first!r:.80}.")


def _combine(parts: Sequence[Transitions], merge: Callable[[Any], np.ndarray]) -> Transitions:
    def column(values: Sequence[Any]) -> Any:
        if isinstance(values[0], list):
            return [merge(leaf) for leaf in zip(*values, strict=True)]
        if isinstance(values[0], dict):
            return {key: merge([value[key] for value in values]) for key in values[0]}
        return None if values[0] is None else merge(values)

    return Transitions(*(column([getattr(p, f.name) for p in parts]) for f in fields(Transitions)))
