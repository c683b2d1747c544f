"""Streams arrays to and from the safetensors format.

Bytes go straight between the arrays and the file, and are hashed on the way. The safetensors
package reads these files, and the tests hold them to it. It does not write them, because its
writer goes through a temporary file of its own naming, which a kill would leave in the checkpoint.
Nor can it read from an open file, which is what lets a load outlast a save that replaces it.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.run.documents import parse_object, unsavable

_MAX_HEADER = 100_000_000  # the format's own limit
_CHUNK = 4 * 2**20
_CODES = {
    np.dtype("?"): "BOOL",
    **{np.dtype(f"<u{size}"): f"U{8 * size}" for size in (1, 2, 4, 8)},
    **{np.dtype(f"<i{size}"): f"I{8 * size}" for size in (1, 2, 4, 8)},
    **{np.dtype(f"<f{size}"): f"F{8 * size}" for size in (2, 4, 8)},
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()} | {"BF16": np.dtype("<u2")}


@dataclass(frozen=True)
class Entry:
    """An array, and the type and shape that the file gives its bytes."""

    array: np.ndarray
    code: str
    shape: tuple[int, ...]

    @staticmethod
    def of(array: np.ndarray) -> "Entry":
        """An array as it is, or as plain bytes if the format lacks its dtype."""
        if array.dtype in _CODES:
            return Entry(array, _CODES[array.dtype], array.shape)
        return Entry(array, "U8", (array.nbytes,))


class TensorFile:
    """A file that is laid out and checked, ready to be written."""

    def __init__(self, where: str, entries: Mapping[str, Entry], metadata: dict[str, str]) -> None:
        header: dict[str, Any] = {"__metadata__": metadata}
        self._arrays = []
        end = 0
        widest_first = sorted(entries, key=lambda name: -_DTYPES[entries[name].code].itemsize)
        for name in widest_first:  # so that every array is aligned
            entry = entries[name]
            start, end = end, end + entry.array.nbytes
            header[name] = {"dtype": entry.code, "shape": entry.shape, "data_offsets": [start, end]}
            self._arrays.append(entry.array)
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > _MAX_HEADER:
            raise unsavable(where, "it holds over 100 MB of plain values. Put them in arrays.")
        self._header = len(text).to_bytes(8, "little") + text
        self.size = len(self._header) + end

    def write(self, path: Path) -> str:
        """Writes a new file, and returns its SHA-256."""
        digest = hashlib.sha256(self._header)
        with path.open("xb") as file:
            file.write(self._header)
            for array in self._arrays:
                for chunk in _chunks(array):
                    digest.update(chunk)
                    file.write(chunk)
        return digest.hexdigest()


def read_tensors(
    file: BufferedReader, size: int, sha256: str
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and metadata in a file of `size` bytes. Allocates no more than the file holds."""
    prefix = file.read(8)
    length = int.from_bytes(prefix, "little")
    if length > min(size - 8, _MAX_HEADER):
        raise ValueError(f"it claims a header of {length:,} bytes")
    text = file.read(length)
    digest = hashlib.sha256(prefix + text)
    header = parse_object(text)
    metadata = header.pop("__metadata__")
    arrays = {}
    position, data_size = 0, size - 8 - length
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = _DTYPES[entry["dtype"]], entry["shape"]
        if len(shape) > 64 or not all(type(n) is int and 0 <= n < 2**63 for n in shape):
            raise ValueError(f"{name!r:.80} has an impossible shape")
        end = position + math.prod(shape) * dtype.itemsize
        if entry["data_offsets"] != [position, end] or end > data_size:
            raise ValueError(f"{name!r:.80} claims a size or place that the file does not have")
        array = np.empty(shape, dtype)
        for chunk in _chunks(array):
            file.readinto(chunk)
            digest.update(chunk)
        arrays[name] = _widen(array) if entry["dtype"] == "BF16" else array
        position = end
    if position != data_size or digest.hexdigest() != sha256:
        raise ValueError("its checksum does not match")
    return arrays, metadata


def _chunks(array: np.ndarray) -> Iterator[memoryview]:
    """An array's bytes in C order: views if it is contiguous, or else small copies."""
    if array.flags.c_contiguous:
        flat = array.reshape(-1).view(np.uint8).data
        for start in range(0, len(flat), _CHUNK):
            yield flat[start : start + _CHUNK]
    elif rows := _CHUNK // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield from _chunks(np.ascontiguousarray(array[start : start + rows]))
    else:
        for row in range(len(array)):
            yield from _chunks(array[row, ...])


def _widen(bfloat16: np.ndarray) -> np.ndarray:
    """The same values as float32, whose upper half is a bfloat16."""
    bits = bfloat16.astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)
