"""The reference for reading the cold tier, whose files `rlkit.xploit.storage.segment` writes."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zstandard

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.layout import Layout


class _Segment(NamedTuple):
    path: Path
    block_rows: int
    places: np.ndarray
    offsets: np.ndarray


class ColdFiles:
    """Segment k holds the `segment_rows` rows from serial number k × `segment_rows`."""

    def __init__(self, layout: Layout, segment_rows: int) -> None:
        self._layout, self._rows = layout, segment_rows
        self._segments: dict[int, _Segment] = {}

    def add(
        self, path: bytes, start: int, block_rows: int, places: np.ndarray, offsets: np.ndarray
    ) -> None:
        """Takes the next file, with each row's place in it and where each block starts."""
        segment = _Segment(Path(os.fsdecode(path)), block_rows, places.astype(np.uint16), offsets)
        self._segments[start // self._rows] = segment

    def drop_before(self, serial: int) -> None:
        """Forgets the files whose rows all come before `serial`."""
        self._segments = {k: s for k, s in self._segments.items() if k >= serial // self._rows}

    def read_ahead(self, serials: np.ndarray, stop: int, before: int, after: int) -> None:
        """Names the rows that will be wanted after those of the call before. It changes no result.

        The C++ reads those before `stop` on a thread, each with its env's `before` earlier and
        `after` later rows in the same file. It has them in hand between the next two calls.
        """

    def fill(
        self, first: np.ndarray, last: np.ndarray, stop: int, columns: Sequence[np.ndarray]
    ) -> None:
        """Overwrites what comes from rows before `stop`, in columns that `Ring.gather` gave.

        Those before the split come from the rows `first`, and the rest from the rows `last`.
        """
        split, count = self._layout.split, len(first)
        serials = np.concatenate([first, last]) if len(columns) > split else first
        cold = np.flatnonzero(serials < stop)
        try:
            for found, values in self._read(serials[cold]):
                rows = cold[found]
                for c, column in enumerate(columns):
                    mine = (rows < count) if c < split else (rows >= count)
                    column[rows[mine] % count] = values[c][mine]
        except (OSError, LookupError, ValueError, zstandard.ZstdError) as error:
            raise StorageError(str(error)) from error

    def _read(self, serials: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """For each block, inflated once: where in `serials` its rows are, and their columns."""
        inflate = zstandard.ZstdDecompressor().decompress
        for k, inside in _groups(serials // self._rows):
            path, size, places, offsets = self._segments[k]
            blocks, place = np.divmod(places[serials[inside] % self._rows].astype(int), size)
            with path.open("rb", buffering=0) as file:
                for block, rows in _groups(blocks):
                    start, stop = offsets[block : block + 2].tolist()
                    file.seek(start)
                    data = np.frombuffer(inflate(file.read(stop - start)), np.uint8)
                    records, pools = self._split(data, min(size, self._rows - block * size))
                    yield inside[rows], self._layout.unpack(records[place[rows]], pools)

    def _split(self, data: np.ndarray, rows: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """An inflated block of `rows` rows, as the records and pools that went into it."""
        layout, at = self._layout, rows * self._layout.record.itemsize
        records, pools = data[:at].reshape(rows, -1), []
        for leaf in layout.pooled:
            fields = layout.fields(records)
            count = int(max(fields[leaf].max(), fields[layout.split + leaf].max())) + 1
            size = layout.obs[leaf].frame_bytes
            pools.append(data[at : at + count * size].reshape(count, size))
            at += count * size
        return records, pools


def _groups(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, and the positions that have it."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)
