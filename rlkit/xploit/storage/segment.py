"""The files of a hot/cold replay. Each holds a run of rows, and never changes once it is written.

In order, and little-endian: the header; each row's place in the file, as uint16; where each block
starts, and where the last ends, as uint64; the blocks; then the rows' links. Rows are placed by
env, so that neighbours share frames. A block is one checksummed Zstandard frame of what `Ring.pack`
gives for a few rows: their records, then each pool's frames. Reading a row inflates only its block.
The links are one more frame, of `SAVED_LINK`s in time order, which only loading reads.
"""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zstandard

from rlkit.common.errors import NewerFormatError, StorageError
from rlkit.kernels.replay import SAVED_LINK, Layout, Ring

MAX_ROWS = 2**16  # places are uint16

_MAGIC, _VERSION = b"RLKCOLD\n", 2
# magic, version, start, rows, block rows, SHA-256 of the rest
_HEADER = struct.Struct("<8sIQII32s")
_RECORD_BYTES, _FRAME_BYTES = 2**9, 2**15  # in a block, roughly at most
_LEAST_RECORDS = 4  # in a block; a next observation costs little only beside the row that follows


@dataclass(frozen=True, slots=True)
class Segment:
    """What a file says of itself: its name, and the index that finds its rows."""

    name: str
    size: int  # in bytes
    start: int  # the serial number of its first row
    block_rows: int
    places: np.ndarray
    offsets: np.ndarray


def new_bytes_per_row(layout: Layout) -> int:
    """What a row adds to its episode before compression: a record, and a frame in each pool."""
    return layout.record.itemsize + sum(layout.obs[leaf].frame_bytes for leaf in layout.pooled)


def encode_segment(ring: Ring, layout: Layout, start: int, rows: int) -> tuple[Segment, bytes]:
    """The file for `rows` resident rows from `start`."""
    links = ring.links(np.arange(start, start + rows))
    order = np.argsort(links["env"], kind="stable")
    records = max(_RECORD_BYTES // layout.record.itemsize, _LEAST_RECORDS)
    block_rows = max(min(records, _FRAME_BYTES // new_bytes_per_row(layout)), 1)
    # Level -1 has no entropy coding, which saves little on floats but doubles the time to read.
    level = 3 if layout.pooled else -1
    compress = zstandard.ZstdCompressor(level=level, write_checksum=True).compress
    blocks = list(map(compress, _blocks(ring, layout, start + order, block_rows)))
    ends = np.cumsum([_HEADER.size + _index_bytes(rows, block_rows), *map(len, blocks)])
    index = np.argsort(order).astype("<u2").tobytes() + ends.astype("<u8").tobytes()
    saved = links[list(SAVED_LINK.names or ())].astype(SAVED_LINK)
    body = b"".join([index, *blocks, compress(saved.tobytes())])
    header = _HEADER.pack(_MAGIC, _VERSION, start, rows, block_rows, hashlib.sha256(body).digest())
    return _segment(header, index, len(header) + len(body)), header + body


def read_segment(path: Path) -> tuple[Segment, np.ndarray]:
    """Checks the whole of a file, and reads its index and its links."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise StorageError(f"{path} is not a cold segment")
        _, version, _, rows, block_rows, digest = _HEADER.unpack(header)
        if version > _VERSION:
            raise NewerFormatError(
                f"{path} has the newer segment format {version}, and this rlkit knows formats up "
                f"to {_VERSION}. Upgrade rlkit-core."
            )
        if version != _VERSION:
            raise StorageError(
                f"{path} has segment format {version}, but this version of rlkit reads {_VERSION}"
            )
        sound = 0 < rows <= MAX_ROWS and block_rows > 0
        if sound and hashlib.file_digest(file, "sha256").digest() == digest:
            size = file.tell()
            file.seek(_HEADER.size)
            segment = _segment(header, file.read(_index_bytes(rows, block_rows)), size)
            if segment.offsets[-1] < size and segment.places.max() < rows:
                file.seek(int(segment.offsets[-1]))
                if (links := _inflate_links(file.read(), rows)) is not None:
                    return segment, links
    raise StorageError(f"{path} is damaged")


def _blocks(ring: Ring, layout: Layout, serials: np.ndarray, rows: int) -> Iterator[bytes]:
    if layout.pooled:
        for at in range(0, len(serials), rows):
            records, pools = ring.pack(serials[at : at + rows])
            yield b"".join(part.data for part in (records, *pools))
    else:  # records stand alone, so one call packs them all
        data, size = ring.pack(serials)[0].tobytes(), rows * layout.record.itemsize
        yield from (data[at : at + size] for at in range(0, len(data), size))


def _inflate_links(frame: bytes, rows: int) -> np.ndarray | None:
    try:
        if zstandard.frame_content_size(frame) != rows * SAVED_LINK.itemsize:
            return None
        return np.frombuffer(bytearray(zstandard.decompress(frame)), SAVED_LINK)
    except zstandard.ZstdError:
        return None


def _index_bytes(rows: int, block_rows: int) -> int:
    return 2 * rows + 8 * (-(-rows // block_rows) + 1)


def _segment(header: bytes, index: bytes, size: int) -> Segment:
    _, _, start, rows, block_rows, digest = _HEADER.unpack(header)
    places, offsets = np.frombuffer(index, "<u2", rows), np.frombuffer(index, "<u8", -1, 2 * rows)
    return Segment(
        f"{start:012d}-{digest[:8].hex()}.cold", size, start, block_rows, places, offsets
    )
