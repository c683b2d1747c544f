"""What the replays share: a ring of rows, and the way in and out of it."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Annotated, Any

import numpy as np
import torch

from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import CheckpointError, ConfigError, NewerFormatError, StorageError
from rlkit.common.module import Context
from rlkit.common.options import Count, Natural, Range, check_value
from rlkit.common.schedules import Linear, Schedule, value_at
from rlkit.common.transfers import send
from rlkit.common.transitions import Transitions
from rlkit.kernels.replay import Layout, ReplayKernels, load_ring, save_ring
from rlkit.xploit.storage.base import Replay, Runs
from rlkit.xploit.storage.columns import choose_layout, describe, with_depths, with_masks
from rlkit.xploit.storage.intake import Intake, check_extras, check_index

Capacity = Annotated[int, Range(1, 10**9)]
DEFAULT_BETA = Linear(0.4, 1.0, steps=1_000_000)

_FORMAT = 2


class _Unbuilt(AbstractContextManager):
    """Stands in for the lock until `setup`, so that every call can say what is missing."""

    def __enter__(self) -> None:
        raise ConfigError(
            "This replay has not been built. Call build(observation_space, action_space), "
            "or give it to an agent."
        )

    def __exit__(self, *error: object) -> None:
        pass


class RingReplay(Replay):
    """A replay over a ring. A subclass may say which rows to draw, and keep what that takes.

    It has the options `n_step`, `gamma` and `frame_stack`. Its public methods take the lock, and
    the private ones that a subclass extends run under it.
    """

    capacity: int
    _lock: AbstractContextManager = _Unbuilt()

    def setup(self, context: Context) -> None:
        idle = [name for name in ("n_step", "gamma") if self.config[name] is not None]
        if idle and context.fresh_rows:
            raise ConfigError(
                f"{type(self).__name__}'s {idle[0]} would be ignored, as an on-policy agent reads "
                "whole sequences. Give the agent replay_length or gamma instead."
            )
        self.n_step: int = self.inherit("n_step", 1)
        self.gamma: float = self.inherit("gamma", 0.99)
        self._kernels = ReplayKernels()
        self._intake = Intake(context, self._kernels)
        self._unmasked = choose_layout(context, self.config["frame_stack"])
        self._reset(self._unmasked)
        self._lock = threading.RLock()

    def add(
        self,
        obs: Tree,
        action: Tree,
        reward: Any,
        next_obs: Tree,
        terminated: Any,
        truncated: Any,
        *,
        first: Any = None,
        mask: Any = None,
        next_mask: Any = None,
    ) -> None:
        """Copies in one step of every env. Each array has a leading axis of `num_envs`.

        At an episode's end, `next_obs` is its final observation. `first` marks rows that start an
        episode although the row before did not end one.
        """
        with self._lock:
            self.store(
                self._intake(
                    obs, action, reward, next_obs, terminated, truncated, first, mask, next_mask
                )
            )

    def store(self, transitions: Transitions) -> None:
        with self._lock:
            if (transitions.mask is not None) is not self._masked:
                if not len(transitions):
                    return
                self._switch_masks()
            self._append(transitions)

    def sample(self, batch_size: int) -> Batch:
        with self._lock:
            serials, weight = self._checked_draw("batch_size", batch_size)
            columns, reward, discount = self._gather(serials, self.n_step)
        tensors = list(map(torch.from_numpy, (*columns, reward, discount, weight, serials)))
        context = self.context
        if context.device != "cpu":
            tensors = [send(tensor, context.device) for tensor in tensors]
        obs, action, _, next_obs, mask, next_mask = self._name(tensors)
        return Batch(
            context.obs.unflatten(obs),
            context.action.unflatten(action),
            tensors[-4],
            context.obs.unflatten(next_obs),
            tensors[-3],
            tensors[-2],
            tensors[-1],
            mask,
            next_mask,
        )

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            return self._checked_draw("count", count)

    def newest(self, count: int) -> np.ndarray:
        with self._lock:
            return np.arange(self._ring.added - min(count, len(self)), self._ring.added)

    def runs(self, index: np.ndarray, before: int, after: int) -> Runs:
        if not (type(before) is type(after) is int and before >= 0 and after >= 0):
            before, after = (
                check_value("before", before, Natural),
                check_value("after", after, Natural),
            )
        with self._lock:
            serials, earlier, later = self._ring.walk(check_index(index), before, after)
            return Runs(self._rows(serials), earlier, later, serials)

    def observations(self, index: np.ndarray) -> Leaves:
        with self._lock:
            return self._gather(check_index(index), 1, len(self._layout.obs))[0]

    def contents(self) -> Iterator[Transitions]:
        with self._lock:
            start, stop = self._ring.added - len(self), self._ring.added
        rows = self._layout.piece_rows
        for at in range(start, stop, rows):
            with self._lock:
                piece = self._rows(np.arange(at, min(at + rows, stop)))
            yield piece

    def __len__(self) -> int:
        return len(self._ring) if self.built else 0

    def metrics(self) -> dict[str, float]:
        return {"size": float(len(self))}

    def native_pieces(self) -> dict[str, str | None]:
        return {"replay": (self._kernels if self.built else ReplayKernels()).why_not_native}

    def state_dict(self) -> dict[str, Any]:
        with self._lock:
            return {**super().state_dict(), **self._save()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replaces what is held. A state that is refused leaves the replay as it was."""
        with self._lock:
            before = dict(vars(self))
            try:
                self._load(state)
                super().load_state_dict(state)
            except BaseException as error:
                vars(self).update(before)
                if not isinstance(error, StorageError | LookupError | TypeError | ValueError):
                    raise
                fault = f"{error} is missing" if isinstance(error, KeyError) else str(error)
                raise CheckpointError(
                    f"{type(self).__name__} cannot load this state: {fault.rstrip('.')}. "
                    "Load an undamaged one, saved with the same spaces and capacity."
                ) from error

    # What a subclass provides or extends.

    def _allocate(self) -> None:
        """Makes new, empty state for `_layout`, leaving the old objects untouched."""
        self._ring = self._kernels.ring(self._layout, self.capacity, self.capacity)

    def _append(self, rows: Transitions) -> None:
        columns: list[Any] = [*rows.obs, *rows.action]
        if self.context.extras:
            columns += check_extras(rows, self.context)
        columns += [rows.mask, *rows.next_obs, rows.next_mask] if self._masked else rows.next_obs
        self._ring.add(columns, rows.reward, rows.terminated, rows.truncated, rows.env, rows.first)

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The serial numbers of `count` rows, and their float32 importance weights. Here, even."""
        weight = np.empty(count, np.float32)
        weight.fill(1)  # a third of the time of np.ones
        return self._ring.draw(self.rng.random(count)), weight

    def _gather(
        self, serials: np.ndarray, n_step: int, leading: int | None = None
    ) -> tuple[Leaves, np.ndarray, np.ndarray]:
        """The (leading) columns, rewards and discounts of the transitions from `serials`."""
        return self._ring.gather(serials, n_step, self.gamma, leading)[:3]

    def _save_rows(self) -> dict[str, Any]:
        return {"ring": save_ring(self._ring, self._ring.added - len(self))}

    def _load_rows(self, state: Mapping[str, Any]) -> None:
        load_ring(self._ring, state["ring"], self._layout)

    def _save(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "capacity": self.capacity,
            "masked": self._masked,
            "columns": describe(self._layout),
            "extras": list(self.context.extras),
            "depths": [column.depth for column in self._layout.obs],
            **self._save_rows(),
        }

    def _load(self, state: Mapping[str, Any]) -> None:
        if state["format"] > _FORMAT:  # first, as a later one may have other keys
            raise NewerFormatError(
                f"The saved replay has the newer format {state['format']}, and this rlkit knows "
                f"formats up to {_FORMAT}. Upgrade rlkit-core."
            )
        layout = self._with_masks() if state["masked"] else self._unmasked
        ours = {
            "format": _FORMAT,
            "capacity": self.capacity,
            "extras": list(self.context.extras),
            "columns": describe(layout),
        }
        for name, value in ours.items():
            if state[name] != value:
                raise StorageError(f"it has {name} {state[name]}, where this replay has {value}")
        self._reset(with_depths(layout, state["depths"]))
        self._load_rows(state)

    # Helpers.

    def _now(self, value: float | Schedule) -> float:
        """A schedule's value at the agent's step count, or else at the number of rows added."""
        clock = self.context.clock
        return value_at(value, self._ring.added if clock is None else clock.steps)

    def _checked_draw(self, name: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        if type(count) is not int or count < 1:
            count = check_value(name, count, Count)
        if not self._ring.added:
            raise StorageError(f"{type(self).__name__} is empty. Add to it before sampling.")
        return self._draw(count)

    def _rows(self, serials: np.ndarray) -> Transitions:
        links, (columns, reward, _) = self._ring.links(serials), self._gather(serials, 1)
        obs, action, kept, next_obs, mask, next_mask = self._name(columns)
        ends = links["terminated"] > 0, links["truncated"] > 0
        env, first = links["env"].astype(np.int64), links["first"] > 0
        extras = dict(zip(self.context.extras, kept, strict=True))
        return Transitions(
            obs, action, reward, next_obs, *ends, env, first, mask, next_mask, extras
        )

    def _name(self, columns: list[Any]) -> tuple[Any, Any, Any, Any, Any, Any]:
        """Lists of obs, action, extras and next_obs; then the mask and the next mask, or None."""
        leaves, split = len(self._layout.obs), self._layout.split
        obs, next_obs = columns[:leaves], columns[split : split + leaves]
        stop = split - self._masked
        start = stop - len(self.context.extras)
        mask, next_mask = (columns[stop], columns[split + leaves]) if self._masked else (None, None)
        return obs, columns[leaves:start], columns[start:stop], next_obs, mask, next_mask

    def _with_masks(self) -> Layout:
        return with_masks(self._unmasked, self.context.action.mask_width)

    def _switch_masks(self) -> None:
        if self._ring.added:
            held, given = ("have", "none") if self._masked else ("have no", "them")
            raise StorageError(
                f"The rows held {held} action masks, but the new ones have {given}. "
                "Give masks at every step, or at none."
            )
        self._reset(self._unmasked if self._masked else self._with_masks())

    def _reset(self, layout: Layout) -> None:
        self._layout, self._masked = layout, bool(layout.after)
        try:
            self._allocate()
        except MemoryError:
            raise ConfigError(
                f"This machine cannot reserve addresses for {self.capacity:,} rows of "
                f"{self.context.obs}. Give {type(self).__name__} a smaller capacity."
            ) from None
