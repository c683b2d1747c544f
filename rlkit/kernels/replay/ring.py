"""The reference for the replay ring, which defines what the C++ one does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.arguments import as_fractions, as_serials
from rlkit.kernels.replay.layout import LINK, MAX_ENVS, Column, Layout

Stack = tuple[bytes, ...]  # equal frames are one object, so Python's counts are the pool's


class Ring:
    """The newest `capacity` rows, each named by a serial number that counts from 0.

    Every row has a link. Only the newest `resident` keep their columns too: a tiered storage moves
    the others' elsewhere, and still follows episodes through them.
    """

    def __init__(self, layout: Layout, capacity: int, resident: int) -> None:
        self._layout, self._capacity, self._resident = layout, capacity, resident
        self.added = 0
        self._start = self._resident_start = 0  # what `trim` has dropped
        self._links = np.zeros(capacity, LINK)
        self._columns: list[Any] = [
            {} if column.depth else np.zeros((resident, *column.shape), column.dtype)
            for column in layout.columns
        ]
        self._tails: dict[int, tuple[int, bytes]] = {}  # an env's last row, and its next_obs

    def __len__(self) -> int:
        return min(self.added - self._start, self._capacity)

    def add(
        self,
        columns: Sequence[np.ndarray],
        reward: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        env: np.ndarray,
        first: np.ndarray,
    ) -> None:
        """Appends rows, linking each to its env's previous one if it really continues it."""
        layout, rows = self._layout, len(reward)
        if len(columns) != len(layout.columns):
            raise StorageError(f"A row has {len(layout.columns)} columns, but got {len(columns)}.")
        columns = [_fit(*pair, rows) for pair in zip(columns, layout.columns, strict=True)]
        reward = _fit(reward, Column(np.dtype(np.float32), ()), rows)
        env = _fit(env, Column(np.dtype(np.int64), ()), rows)
        terminated, truncated, first = (
            _fit(flag, Column(np.dtype(bool), ()), rows) for flag in (terminated, truncated, first)
        )
        if (bad := (env < 0) | (env >= MAX_ENVS)).any():
            raise StorageError(f"Envs are numbered from 0 to {MAX_ENVS - 1}, not {env[bad][0]}.")

        leaves, split = len(layout.obs), layout.split
        for i, source in enumerate(env.tolist()):
            row, serial = [column[i] for column in columns], self.added
            last, seen = self._tails.get(source, (-1, b""))
            gap = 0
            if last >= self._start and serial - last < self._capacity and not first[i]:
                link = self._links[last % self._capacity]
                if not (link["terminated"] or link["truncated"]) and seen == _join(row[:leaves]):
                    gap = link["next"] = serial - last
            new = 0, gap, source, reward[i], terminated[i], truncated[i], first[i]
            self._links[serial % self._capacity] = new
            self._tails[source] = serial, _join(row[split : split + leaves])
            self._write(row, last)
            self.added += 1

    def _write(self, row: list[Any], last: int) -> None:
        """Stores the next row's columns, sharing frames with row `last` if that is resident."""
        shares = last >= self._resident_start and self.added - last < self._resident
        for leaf in self._layout.pooled:
            depth, after = self._layout.obs[leaf].depth, self._layout.split + leaf
            seen = self._columns[after][last % self._resident] if shares else ()
            row[leaf] = _share(row[leaf], depth, seen, shifts=(0,))
            row[after] = _share(row[after], depth, row[leaf], shifts=(1, 0))
        for column, value in zip(self._columns, row, strict=True):
            column[self.added % self._resident] = value

    def draw(self, fractions: np.ndarray) -> np.ndarray:
        """The rows that lie at `fractions` of the way from the oldest to the newest."""
        fractions, held = as_fractions(fractions), len(self)
        if not held:
            raise StorageError("There are no rows to draw from.")
        return self.added - held + np.minimum((fractions * held).astype(np.int64), held - 1)

    def gather(
        self, serials: np.ndarray, n_step: int, gamma: float, leading: int | None = None
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
        """The n-step transitions that start at `serials`: columns, reward, discount and last row.

        Over the k ≤ n steps that are linked, reward = Σ γ^i r_i, and discount = γ^k, or 0 if the
        last terminated. What would come from a row that is not resident is zero. With `leading`,
        only that many columns are read.
        """
        serials = as_serials(serials, self.added - len(self), self.added)
        last, links = serials.copy(), self._links[serials % self._capacity]
        reward, discount = links["reward"].astype(np.float64), np.full(len(serials), float(gamma))
        for _ in range(n_step - 1):
            going = links["next"] > 0
            if not going.any():
                break
            last += links["next"]
            links = self._links[last % self._capacity]
            reward[going] += discount[going] * links["reward"][going]
            discount[going] *= gamma
        discount[links["terminated"] > 0] = 0
        split, wanted = self._layout.split, range(len(self._columns))[:leading]
        columns = [self._read(c, serials if c < split else last) for c in wanted]
        return columns, reward.astype(np.float32), discount.astype(np.float32), last

    def _read(self, at: int, serials: np.ndarray) -> np.ndarray:
        dtype, shape, depth = self._layout.columns[at]
        slots, stored = serials % self._resident, self._columns[at]
        if depth:
            blank = (bytes(self._layout.columns[at].nbytes),)
            data = bytearray().join(f for slot in slots.tolist() for f in stored.get(slot, blank))
            values = np.frombuffer(data, dtype).reshape(-1, *shape)
        else:
            values = stored[slots]
        values[serials < self._oldest_resident] = 0
        return values

    @property
    def _oldest_resident(self) -> int:
        return max(self.added - self._resident, self._resident_start)

    def links(self, serials: np.ndarray) -> np.ndarray:
        """Each row's `LINK`. None points to a row that has been overwritten."""
        oldest = self.added - len(self)
        serials = as_serials(serials, oldest, self.added)
        links = self._links[serials % self._capacity]
        links["previous"][serials - links["previous"] < oldest] = 0
        return links

    def rewards(self, serials: np.ndarray) -> np.ndarray:
        """Each row's own reward."""
        return self.links(serials)["reward"].copy()

    def walk(
        self, serials: np.ndarray, before: int, after: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row in turn: up to `before` earlier steps of its episode, itself, and up to
        `after` later ones. Also how many earlier and later steps each row has among them."""
        serials = as_serials(serials, self.added - len(self), self.added)
        if before < 0 or after < 0:
            raise StorageError("A run cannot have a negative number of steps.")
        sides = []  # a row for each distance, with -1 past the end of a run
        for field, sign, most in (("previous", -1, before), ("next", 1, after)):
            side, ends = [serials], serials
            while len(side) <= most and (gaps := self.links(ends)[field]).any():
                ends = ends + sign * gaps
                side.append(np.where(gaps > 0, ends, -1))
            sides.append(np.array(side))
        table = np.concatenate([sides[0][::-1], sides[1][1:]]).T
        return table[table >= 0], (sides[0][1:] >= 0).sum(0), (sides[1][1:] >= 0).sum(0)

    def pack(self, serials: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Resident rows as records of bytes, and each pool's frames in order of first use."""
        layout = self._layout
        serials = as_serials(serials, self._oldest_resident, self.added)
        slots = serials % self._resident
        records = np.zeros((len(slots), layout.record.itemsize), np.uint8)
        fields = layout.fields(records)
        for field, column, stored in zip(fields, layout.columns, self._columns, strict=True):
            if not column.depth:
                field[...] = stored[slots]
        pools = []
        for leaf in layout.pooled:
            used: dict[int, tuple[int, bytes]] = {}
            for row, slot in enumerate(slots.tolist()):
                for at in (leaf, layout.split + leaf):
                    stack = self._columns[at][slot]
                    fields[at][row] = [used.setdefault(id(f), (len(used), f))[0] for f in stack]
            data = bytearray().join(frame for _, frame in used.values())
            pools.append(np.frombuffer(data, np.uint8).reshape(-1, layout.obs[leaf].frame_bytes))
        return records, pools

    def tails(self) -> tuple[np.ndarray, np.ndarray]:
        """For each env, its last row (or -1) and the bytes of that row's next observation."""
        envs = max(self._tails, default=-1) + 1
        serials = np.full(envs, -1, np.int64)
        seen = np.zeros((envs, sum(column.nbytes for column in self._layout.obs)), np.uint8)
        for env, (serial, data) in self._tails.items():
            serials[env], seen[env] = serial, np.frombuffer(data, np.uint8)
        return serials, seen

    def trim(self, oldest: int, resident: int) -> None:
        """Drops the rows before `oldest`, and the columns of those before `resident`.

        An empty ring may be given any one number as both, which is then its next row's.
        """
        if not (oldest <= resident <= self.added if self.added else oldest == resident):
            raise StorageError("The ring cannot be trimmed to those rows.")
        for stacks in (stored for stored in self._columns if isinstance(stored, dict)):
            for serial in range(self._oldest_resident, min(resident, self.added)):
                del stacks[serial % self._resident]
        self._start = max(self._start, oldest)
        self._resident_start = max(self._resident_start, resident)
        self.added = max(self.added, resident)

    def restore(self, links: np.ndarray, columns: Sequence[np.ndarray]) -> None:
        """Appends saved rows with the links that they had. See `load_ring`.

        Without columns, no row so far stays resident.
        """
        for i, (_, gap, env, *rest) in enumerate(links.tolist()):
            serial = self.added
            if not 0 <= gap <= min(len(self), self._capacity - 1):
                raise StorageError("A link points outside the rows held.")
            if gap:
                self._links["next"][(serial - gap) % self._capacity] = gap
            self._links[serial % self._capacity] = 0, gap, env, *rest
            if columns:
                self._write([column[i] for column in columns], self._tails.get(env, (-1,))[0])
            else:
                self._resident_start = serial + 1
            self._tails[env] = serial, b""
            self.added += 1

    def restore_tails(self, serials: np.ndarray, obs: np.ndarray) -> None:
        """Takes back what `tails` gave."""
        serials = as_serials(serials, -1, self.added)
        self._tails = {env: (last, obs[env].tobytes()) for env, last in enumerate(serials.tolist())}


def _fit(values: np.ndarray, column: Column, rows: int) -> np.ndarray:
    array = np.asarray(values, column.dtype)
    if array.shape != (wanted := (rows, *column.shape)):
        raise StorageError(f"An array must have shape {wanted}, but has {array.shape}.")
    return array


def _join(leaves: Sequence[np.ndarray]) -> bytes:
    return b"".join([leaf.tobytes() for leaf in leaves])


def _share(value: np.ndarray, depth: int, known: Stack, shifts: tuple[int, ...]) -> Stack:
    """Cuts `value` into frames. Frame j is `known[j + shift]`, or frame j − 1, if it equals it."""
    stack: list[bytes] = []
    for j, part in enumerate(value.reshape(depth, -1)):
        frame = part.tobytes()
        likely = [known[j + shift] for shift in shifts if j + shift < len(known)] + stack[-1:]
        stack.append(next((other for other in likely if other == frame), frame))
    return tuple(stack)
