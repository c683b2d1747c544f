"""The reference for the sum tree, which defines what the C++ one does."""

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.arguments import as_fractions, as_serials, as_vector

FAN_OUT = 8  # the children of a node fill one cache line
MAX_MASS = 1e140  # so that no sum of masses, or of their squares, overflows


class SumTree:
    """The masses of the newest `capacity` rows, to draw from in proportion in O(log N).

    Rows have serial numbers, counted from `start`. A node is always summed afresh from its
    children, left to right in float64, so no error builds up.
    """

    def __init__(self, capacity: int, start: int = 0) -> None:
        self._capacity, self._start = capacity, start
        self.added = start
        widths = [-(-capacity // FAN_OUT)]
        while widths[-1] > 1:
            widths.append(-(-widths[-1] // FAN_OUT))
        self._sums = [np.zeros(width * FAN_OUT) for width in widths] + [np.zeros(1)]
        self._least = [self._sums[0]] + [np.zeros(len(level)) for level in self._sums[1:]]

    def __len__(self) -> int:
        return min(self.added - self._start, self._capacity)

    def total(self) -> float:
        return float(self._sums[-1][0])

    def least(self) -> float:
        """The smallest mass above 0, or 0 if there is none."""
        return float(self._least[-1][0])

    def squares(self) -> float:
        """The sum of the squared masses, in O(N)."""
        used = self._sums[0][: self.added]
        return float(np.einsum("i,i", used, used))

    def append(self, count: int, mass: float) -> None:
        """Adds `count` rows of one mass."""
        if count < 0:
            raise StorageError(f"Cannot add {count} rows.")
        self.extend(np.full(count, mass))

    def extend(self, masses: np.ndarray) -> None:
        """Adds a row for each of `masses`."""
        masses = _as_masses(masses)
        self.added += len(masses)
        kept = masses[-self._capacity :]
        self._set(np.arange(self.added - len(kept), self.added), kept)

    def update(self, serials: np.ndarray, masses: np.ndarray, skip_newer: bool = False) -> int:
        """Skips rows that have been overwritten, and with `skip_newer` those not yet added.

        Of a row's several masses, the last holds. Returns how many were not skipped.
        """
        serials = as_serials(serials, 0, 2**62 if skip_newer else self.added)
        masses = _as_masses(masses)
        if len(serials) != len(masses):
            raise StorageError(f"{len(serials)} rows need as many masses, but got {len(masses)}.")
        held = (serials >= self.added - len(self)) & (serials < self.added)
        serials, last = np.unique(serials[held][::-1], return_index=True)
        self._set(serials, masses[held][::-1][last])
        return int(held.sum())

    def drop_before(self, serial: int) -> None:
        """Removes the rows before `serial`."""
        if serial > self.added:
            raise StorageError(f"The rows before {serial} are not all held.")
        serials = np.arange(self.added - len(self), serial)
        self._set(serials, np.zeros(len(serials)))
        self._start = max(self._start, serial)

    def masses(self, start: int, stop: int) -> np.ndarray:
        """The masses of the rows from `start` up to but not including `stop`."""
        if not self.added - len(self) <= start <= stop <= self.added:
            raise StorageError(f"The rows in [{start}, {stop}) are not all held.")
        return self._sums[0][np.arange(start, stop) % self._capacity]

    def draw(self, fractions: np.ndarray, floor: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Turns uniform `fractions` into rows, with p = (1 − floor)·mass/total + floor/N; and p."""
        fractions, total, held = as_fractions(fractions), self.total(), len(self)
        if not 0 <= floor <= 1:
            raise StorageError("The floor must be from 0 to 1.")
        if not total:
            raise StorageError("There are no rows to draw from.")
        oldest = self.added - held
        even = (fractions < floor) | (floor == 1)
        offsets = np.empty(len(fractions), np.int64)
        offsets[even] = np.minimum((fractions[even] / floor * held).astype(np.int64), held - 1)
        slots = self._find((fractions[~even] - floor) / (1 - floor) * total)
        offsets[~even] = (slots - oldest) % self._capacity
        serials = oldest + offsets
        return serials, (1 - floor) * self._sums[0][serials % self._capacity] / total + floor / held

    def _find(self, targets: np.ndarray) -> np.ndarray:
        """The slots where the running sum passes `targets`. None has a mass of 0."""
        rows, nodes = np.arange(len(targets)), np.zeros(len(targets), np.int64)
        for level in reversed(self._sums[:-1]):
            children = level.reshape(-1, FAN_OUT)[nodes]
            ends = children.cumsum(axis=1)
            child = (ends <= targets[:, None]).sum(axis=1)
            if (past := child == FAN_OUT).any():  # at the total, or beyond it by rounding
                child[past] = FAN_OUT - 1 - (children[past, ::-1] > 0).argmax(axis=1)
            targets = targets - np.where(child > 0, ends[rows, child - 1], 0)
            nodes = nodes * FAN_OUT + child
        return nodes

    def _set(self, serials: np.ndarray, masses: np.ndarray) -> None:
        nodes = serials % self._capacity
        self._sums[0][nodes] = masses
        for level in range(1, len(self._sums)):
            nodes = nodes // FAN_OUT
            if len(nodes) > 1024:
                nodes = np.unique(nodes)
            sums = self._sums[level - 1].reshape(-1, FAN_OUT)[nodes]
            self._sums[level][nodes] = sums.cumsum(axis=1)[:, -1]
            least = self._least[level - 1].reshape(-1, FAN_OUT)[nodes]
            least = least.min(axis=1, where=least > 0, initial=np.inf)
            self._least[level][nodes] = np.where(least < np.inf, least, 0)


def _as_masses(masses: np.ndarray) -> np.ndarray:
    masses = as_vector(masses, np.float64)
    if not ((masses >= 0) & (masses <= MAX_MASS)).all():
        raise StorageError(f"Masses must be from 0 to {MAX_MASS:g}.")
    return masses
