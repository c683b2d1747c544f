"""Rows in compressed segments on disk: the cold ones, and hot ones that a checkpoint needed."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import NotStoredError, StorageError
from rlkit.kernels.replay import Layout, Piece, ReplayKernels, Ring
from rlkit.xploit.storage.scratch import Scratch
from rlkit.xploit.storage.segment import (
    MAX_ROWS,
    Segment,
    encode_segment,
    new_bytes_per_row,
    read_segment,
)

_SEGMENT_BYTES = 2**25  # before compression; this bounds the pause for writing one


class ColdTier:
    """Segment k holds the `segment_rows` rows from serial number k × `segment_rows`."""

    def __init__(
        self, layout: Layout, most_rows: int, directory: Path | None, kernels: ReplayKernels
    ) -> None:
        self._layout = layout
        fitting = _SEGMENT_BYTES // new_bytes_per_row(layout)
        self.segment_rows = max(1, min(most_rows, fitting, MAX_ROWS))
        self.written = 0  # the first row that has not been written
        self._held: deque[tuple[int, str, int]] = deque()  # each file's first row, name and size
        self._scratch = Scratch(directory)
        self._files = kernels.cold_files(layout, self.segment_rows)
        self.read_ahead = self._files.read_ahead

    def write_up_to(self, stop: int, ring: Ring) -> None:
        """Writes whole segments of the ring's resident rows, until all before `stop` are here."""
        while self.written < stop:
            segment, data = encode_segment(ring, self._layout, self.written, self.segment_rows)
            try:
                self._scratch.write(segment.name, data)
            except OSError as error:
                raise NotStoredError(
                    f"The cold tier cannot be written in {self._scratch.location}: "
                    f"{error.strerror or error}. Every row held is safe, and so is the last "
                    "checkpoint. Free some space and go on, or use a smaller cold_capacity or "
                    "another directory."
                ) from error
            self._hold(segment)

    def drop_before(self, start: int) -> None:
        """Deletes the segments whose rows all come before `start`."""
        while self._held and self._held[0][0] + self.segment_rows <= start:
            self._files.drop_before(start)
            self._scratch.delete(self._held.popleft()[1])

    def fill(self, first: np.ndarray, last: np.ndarray, stop: int, columns: Leaves) -> None:
        """Reads what comes from rows before `stop` into the columns that the ring gathered."""
        try:
            self._files.fill(first, last, stop, columns)
        except StorageError as error:
            self._scratch.check_open()
            raise StorageError(
                f"The cold tier in {self._scratch.location} cannot be read: {error}. Its files "
                "were removed or damaged, so load a checkpoint."
            ) from error

    def bytes_before(self, stop: int) -> int:
        """The size of the files that have rows before `stop`."""
        return sum(size for start, _, size in self._held if start < stop)

    def paths(self) -> list[Path]:
        """The files, oldest first. Each lasts until its rows are dropped."""
        return [self._scratch.path(name) for _, name, _ in self._held]

    def adopt(self, paths: Sequence[Path], start: int, hot: int, stop: int) -> Iterator[Piece]:
        """Fills an empty tier with files of its own from `paths`, which hold [start, stop).

        It yields those rows for `load_ring` as it goes, with the columns of the ones from `hot` on.
        """
        self.written = start - start % self.segment_rows
        for path in paths:
            if not isinstance(path, Path):  # a checkpoint gives a Path only for a file inside it
                raise StorageError(f"{path!r:.80} is not one of its files")
            links = self._take(path)
            serials = np.arange(self.written - len(links), self.written)
            links["previous"][serials - links["previous"] < start] = 0
            cold, warm = (serials >= start) & (serials < hot), serials >= hot
            yield links[cold], []
            links, serials, most = links[warm], serials[warm], self._layout.piece_rows
            for at in range(0, len(links), most):
                rows = serials[at : at + most]
                columns = [np.empty((len(rows), *c.shape), c.dtype) for c in self._layout.columns]
                self.fill(rows, rows, self.written, columns)
                yield links[at : at + most], columns
        if self.written != stop:
            raise StorageError(f"the rows from {min(self.written, stop)} on have no file, or two")

    def close(self) -> None:
        self._files.drop_before(self.written)
        self._scratch.close()

    def _take(self, path: Path) -> np.ndarray:
        """Links or copies in the next segment, and returns its rows' links."""
        try:
            segment, links = read_segment(path)
            if (segment.start, len(links)) != (self.written, self.segment_rows):
                raise StorageError(f"{path} does not hold the rows from {self.written} on")
            self._scratch.adopt(segment.name, path)
        except OSError as error:
            fault = f"{path} cannot be brought into {self._scratch.location}: {error}"
            raise StorageError(fault) from error
        self._hold(segment)
        return links

    def _hold(self, segment: Segment) -> None:
        path = os.fsencode(self._scratch.path(segment.name))
        self._files.add(path, segment.start, segment.block_rows, segment.places, segment.offsets)
        self._held.append((segment.start, segment.name, segment.size))
        self.written += self.segment_rows
