"""The columns of rows that have left RAM, in compressed segments on disk."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zstandard

from rlkit.common.codec import Leaves
from rlkit.common.errors import StorageError
from rlkit.kernels.replay import Layout, Ring
from rlkit.xploit.storage.scratch import Scratch
from rlkit.xploit.storage.segment import (
    MAX_ROWS,
    Segment,
    encode_segment,
    new_bytes_per_row,
    read_segment,
    split_block,
)

_SEGMENT_BYTES = 2**25  # before compression; this bounds the pause for writing one


class ColdTier:
    """Segment k holds the `segment_rows` rows from serial number k × `segment_rows`."""

    def __init__(self, layout: Layout, most_rows: int, directory: Path | None) -> None:
        self._layout = layout
        fitting = _SEGMENT_BYTES // new_bytes_per_row(layout)
        self.segment_rows = max(1, min(most_rows, fitting, MAX_ROWS))
        self.written = 0  # the first row that has not been written
        self.disk_bytes = 0
        self._segments: dict[int, Segment] = {}  # by k, the oldest first
        self._scratch = Scratch(directory)
        self._inflate = zstandard.ZstdDecompressor().decompress

    def write_up_to(self, stop: int, ring: Ring) -> None:
        """Writes whole segments of the ring's resident rows, until all before `stop` are here."""
        while self.written < stop:
            segment, data = encode_segment(ring, self._layout, self.written, self.segment_rows)
            try:
                self._scratch.write(segment.name, data)
            except OSError as error:
                raise StorageError(
                    f"The cold tier cannot be written in {self._scratch.location}: "
                    f"{error.strerror or error}. Every row held is safe. Free some space and go "
                    "on, or use a smaller cold_capacity or another directory."
                ) from error
            self._hold(segment)

    def drop_before(self, start: int) -> None:
        """Deletes the segments whose rows all come before `start`."""
        oldest = self.written // self.segment_rows - len(self._segments)
        for k in range(oldest, start // self.segment_rows):
            segment = self._segments.pop(k)
            self.disk_bytes -= segment.offsets[-1]
            self._scratch.delete(segment.name)

    def read(self, serials: np.ndarray) -> Leaves:
        """Every column of the given rows."""
        try:
            found = self._find(serials.tolist())
            return self._join_stacks(found) if self._layout.pooled else self._join_records(found)
        except (OSError, ValueError, IndexError, zstandard.ZstdError) as error:
            raise StorageError(
                f"The cold tier in {self._scratch.location} cannot be read: {error}. Its files "
                "were removed or damaged, so load a checkpoint."
            ) from error

    def _find(self, serials: list[int]) -> list[tuple[bytes, int, int]]:
        """For each row: its inflated block, its place there, and how many rows the block has."""
        rows, blocks, found = self.segment_rows, {}, []
        for serial in serials:
            k, at = divmod(serial, rows)
            segment = self._segments[k]
            size = segment.block_rows
            number, place = divmod(segment.places[at], size)
            if (key := k * rows + number) not in blocks:
                start, stop = segment.offsets[number], segment.offsets[number + 1]
                blocks[key] = self._inflate(self._scratch.read(segment.name, start, stop))
            found.append((blocks[key], place, min(size, rows - number * size)))
        return found

    def _join_records(self, found: list[tuple[bytes, int, int]]) -> Leaves:
        size = self._layout.record.itemsize
        data = b"".join([block[place * size : (place + 1) * size] for block, place, _ in found])
        return self._layout.fields(np.frombuffer(data, np.uint8).reshape(len(found), size))

    def _join_stacks(self, found: list[tuple[bytes, int, int]]) -> Leaves:
        layout = self._layout
        columns = [np.empty((len(found), *c.shape), c.dtype) for c in layout.columns]
        for row, (block, place, rows) in enumerate(found):
            records, pools = split_block(block, rows, layout)
            for column, values in zip(columns, layout.unpack(records[place], pools), strict=True):
                column[row] = values[0]
        return columns

    def paths(self) -> list[Path]:
        """The files, oldest first. Each lasts until its rows are dropped."""
        return [self._scratch.path(segment.name) for segment in self._segments.values()]

    def adopt(self, paths: Sequence[Path], start: int, stop: int) -> None:
        """Fills an empty tier with files of its own from `paths`, which hold [start, stop)."""
        self.written = start - start % self.segment_rows
        for path in map(Path, paths):
            try:
                segment = read_segment(path)
                if (segment.start, len(segment.places)) != (self.written, self.segment_rows):
                    raise StorageError(f"{path} does not hold the rows from {self.written} on")
                self._scratch.adopt(segment.name, path)
            except OSError as error:
                fault = f"{path} cannot be brought into {self._scratch.location}: {error}"
                raise StorageError(fault) from error
            self._hold(segment)
        if self.written < stop:
            raise StorageError(f"the cold rows from {self.written} on have no file")

    def close(self) -> None:
        self._scratch.close()

    def _hold(self, segment: Segment) -> None:
        self._segments[self.written // self.segment_rows] = segment
        self.written += self.segment_rows
        self.disk_bytes += segment.offsets[-1]
