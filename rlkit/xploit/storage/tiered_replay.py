"""The physical side of a hot/cold replay: where its rows are, and how they are read and saved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import NotStoredError, StorageError
from rlkit.common.transitions import Transitions
from rlkit.kernels.replay import ReplayKernels, load_ring, save_ring, saved_range
from rlkit.xploit.storage.base import Runs
from rlkit.xploit.storage.cold_tier import ColdTier
from rlkit.xploit.storage.ring_replay import RingReplay
from rlkit.xploit.storage.segment import new_bytes_per_row
from rlkit.xploit.storage.tiers import Tiers

_POOL_ROWS, _POOL_BYTES = 4096, 2**21  # of the cold rows that are drawn at once, at most
_FARTHEST = 128  # steps on either side of a row that are read ahead with it, at most


class TieredReplay(RingReplay):
    """The ring links the rows of both tiers, and holds the columns of those from `_evicted` on.

    The columns of the others are on disk. A row that ages leaves RAM with the rest of its segment.
    """

    hot_capacity: int
    cold_capacity: int
    hot_fraction: float
    floor: float
    _parent: Path | None
    _reach: tuple[int, int]  # how far before and after a drawn row its readers have gone

    def runs(self, index: np.ndarray, before: int, after: int) -> Runs:
        runs = super().runs(index, before, after)
        if before > self._reach[0] or after > self._reach[1]:
            self._reach = max(self._reach[0], before), max(self._reach[1], after)
        return runs

    def native_pieces(self) -> dict[str, str | None]:
        kernels = self._kernels if self.built else ReplayKernels()
        return super().native_pieces() | {"cold reads": kernels.why_no_native_files}

    def close(self) -> None:
        """Removes the cold tier's files. Checkpoints have their own."""
        if self.built:
            with self._lock:
                self._disk.close()

    def _allocate(self) -> None:
        kernels, layout, hot = self._kernels, self._layout, self.hot_capacity
        self._ring = kernels.ring(layout, self.capacity, hot)
        self._disk = ColdTier(layout, min(hot // 2, self.cold_capacity), self._parent, kernels)
        pool_rows = min(_POOL_ROWS, _POOL_BYTES // new_bytes_per_row(layout))
        capacities = hot, self.cold_capacity
        self._tiers = Tiers(kernels, capacities, self.hot_fraction, self.floor, pool_rows)
        self._evicted = 0
        self._reach = 0, self.n_step - 1

    # Storing.

    def _append(self, rows: Transitions) -> None:
        count, disk, tiers = len(rows), self._disk, self._tiers
        # With no more than this at once, each segment is complete before its first row must leave.
        most = self.hot_capacity - disk.segment_rows + 1
        if count > most:
            for at in range(0, count, most):
                try:
                    TieredReplay._append(self, rows[at : at + most])
                except NotStoredError as error:
                    if not at:
                        raise
                    lost = f"{count - at} of the {count} rows given were not stored."
                    raise StorageError(f"{error} {lost}") from error
            return
        if (leaving := tiers.added + count - self.hot_capacity) > disk.written:
            disk.write_up_to(leaving, self._ring)
        try:
            super()._append(rows)
        finally:  # however many went in
            added = self._ring.added
            overflow = added - self.hot_capacity
            tiers.advance(added, overflow)
            if overflow > self._evicted:
                self._evicted = overflow
            if tiers.oldest:
                disk.drop_before(tiers.oldest)

    def _demote(self, stop: int) -> None:
        """Makes the rows before `stop` cold before they overflow."""
        disk, tiers = self._disk, self._tiers
        evicted = max(self._evicted, stop - stop % disk.segment_rows)
        disk.write_up_to(evicted, self._ring)
        tiers.advance(tiers.added, stop)
        self._evicted = evicted
        self._ring.trim(tiers.oldest, evicted)
        disk.drop_before(tiers.oldest)

    # Reading.

    def _gather(
        self, serials: np.ndarray, n_step: int, leading: int | None = None
    ) -> tuple[Leaves, np.ndarray, np.ndarray]:
        columns, reward, discount, last = self._ring.gather(serials, n_step, self.gamma, leading)
        if self._evicted:
            self._disk.fill(serials, last, self._evicted, columns)
        return columns, reward, discount

    def _read_ahead(self, serials: np.ndarray) -> None:
        self._disk.read_ahead(serials, self._evicted, *(min(n, _FARTHEST) for n in self._reach))

    # Checkpoints.

    def _save_rows(self) -> dict[str, Any]:
        """A large hot tier is saved as the segments that it will become, each written once."""
        disk, added = self._disk, self._tiers.added
        if added - disk.written > 2 * disk.segment_rows + 1:
            disk.write_up_to(added - added % disk.segment_rows, self._ring)
        return {
            "ring": save_ring(self._ring, disk.written),
            "segments": disk.paths(),
            "tiers": self._tiers.state_dict(),
        }

    def _load_rows(self, state: Mapping[str, Any]) -> None:
        (oldest, written, added), disk, tiers = saved_range(state["ring"]), self._disk, self._tiers
        tiers.load_state_dict(state["tiers"], oldest, added)
        aged = tiers.demoted - tiers.demoted % disk.segment_rows
        self._evicted = max(added - self.hot_capacity, aged)
        earlier = disk.adopt(state["segments"], oldest, self._evicted, written)
        load_ring(self._ring, state["ring"], self._layout, earlier)
        for pool in tiers.pools:
            self._read_ahead(pool.serials)
