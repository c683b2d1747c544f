"""The cold tier's files. Each holds a run of rows, and never changes once it is written.

In order, and little-endian: the header; each row's place in the file, as uint16; where each block
starts, and where the last ends, as uint64; then the blocks. Rows are placed by env, so that
neighbours share frames. A block is one checksummed Zstandard frame of what `Ring.pack` gives for a
few rows: their records, then each pool's frames. Reading a row inflates only its block.
"""

import hashlib
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zstandard

from rlkit.common.errors import StorageError
from rlkit.kernels.replay import Layout, Ring

MAX_ROWS = 2**16  # places are uint16

_MAGIC, _VERSION = b"RLKCOLD\n", 1
_HEADER = struct.Struct(
    "<8sIQII32s"
)  # magic, version, start, rows, block rows, SHA-256 of the rest
_RECORD_BYTES, _FRAME_BYTES = 2**10, 2**15  # in a block, roughly at most


@dataclass(frozen=True, slots=True)
class Segment:
    """A file's name, and the index that finds its rows, which stays in RAM."""

    name: str
    start: int  # the serial number of its first row
    block_rows: int
    places: memoryview
    offsets: memoryview


def new_bytes_per_row(layout: Layout) -> int:
    """What a row adds to its episode before compression: a record, and a frame in each pool."""
    return layout.record.itemsize + sum(layout.obs[leaf].frame_bytes for leaf in layout.pooled)


def encode_segment(ring: Ring, layout: Layout, start: int, rows: int) -> tuple[Segment, bytes]:
    """The file for `rows` resident rows from `start`."""
    serials = np.arange(start, start + rows)
    order = np.argsort(ring.links(serials)["env"], kind="stable")
    most = min(_RECORD_BYTES // layout.record.itemsize, _FRAME_BYTES // new_bytes_per_row(layout))
    block_rows = max(most, 1)
    # Level -1 has no entropy coding, which saves little on floats but doubles the time to read.
    compressor = zstandard.ZstdCompressor(level=3 if layout.pooled else -1, write_checksum=True)
    blocks = []
    for at in range(0, rows, block_rows):
        records, pools = ring.pack(start + order[at : at + block_rows])
        blocks.append(compressor.compress(b"".join(part.data for part in (records, *pools))))
    places = np.argsort(order).astype("<u2")
    ends = np.cumsum([_HEADER.size + _index_bytes(rows, block_rows), *map(len, blocks)])
    index = places.tobytes() + ends.astype("<u8").tobytes()
    body = b"".join([index, *blocks])
    header = _HEADER.pack(_MAGIC, _VERSION, start, rows, block_rows, hashlib.sha256(body).digest())
    return _segment(header, index), header + body


def read_segment(path: Path) -> Segment:
    """Checks the whole of a file, and reads its index."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise StorageError(f"{path} is not a cold segment")
        _, version, _, rows, block_rows, digest = _HEADER.unpack(header)
        if version != _VERSION:
            raise StorageError(
                f"{path} has segment format {version}, but this version of rlkit reads {_VERSION}"
            )
        sound = 0 < rows <= MAX_ROWS and block_rows > 0
        if sound and hashlib.file_digest(file, "sha256").digest() == digest:
            file.seek(_HEADER.size)
            segment = _segment(header, file.read(_index_bytes(rows, block_rows)))
            if segment.offsets[-1] == path.stat().st_size and np.max(segment.places) < rows:
                return segment
    raise StorageError(f"{path} is damaged")


def split_block(block: bytes, rows: int, layout: Layout) -> tuple[np.ndarray, list[np.ndarray]]:
    """An inflated block of `rows` rows, as the records and pools that went into it."""
    data, at = np.frombuffer(block, np.uint8), rows * layout.record.itemsize
    records, pools = data[:at].reshape(rows, -1), []
    fields = layout.fields(records)
    for leaf in layout.pooled:
        count = int(max(fields[leaf].max(), fields[layout.split + leaf].max())) + 1
        size = layout.obs[leaf].frame_bytes
        pools.append(data[at : at + count * size].reshape(count, size))
        at += count * size
    return records, pools


def _index_bytes(rows: int, block_rows: int) -> int:
    return 2 * rows + 8 * (-(-rows // block_rows) + 1)


def _segment(header: bytes, index: bytes) -> Segment:
    _, _, start, rows, block_rows, digest = _HEADER.unpack(header)
    # Indexing a memoryview gives an int, several times as fast as an array gives a scalar.
    places = np.frombuffer(index, "<u2", rows).astype(np.uint16).data
    offsets = np.frombuffer(index, "<u8", offset=2 * rows).astype(np.uint64).data
    return Segment(f"{start:012d}-{digest[:8].hex()}.cold", start, block_rows, places, offsets)
