"""Text that a language model reads or writes, kept whole: a string becomes its UTF-8 bytes."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.error import CustomSpaceError
from gymnasium.vector.utils import create_shared_memory

from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf, Path, leaf_of

_MOST_BYTES = 2**22
_NUL = b"\xc0\x80"  # as in modified UTF-8, since a zero byte is padding
_DTYPE = np.dtype(np.uint8)


class Prose(spaces.Text):
    """Any string of up to `max_length` bytes in UTF-8."""

    def __init__(self, max_length: int) -> None:
        if type(max_length) is not int or not 0 < max_length <= _MOST_BYTES:
            raise SpaceError(f"max_length must be from 1 to {_MOST_BYTES}, but is {max_length!r}.")
        super().__init__(max_length, min_length=0)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(to_bytes(x)) <= self.max_length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prose) and other.max_length == self.max_length

    def __repr__(self) -> str:
        return f"Prose({self.max_length})"


@create_shared_memory.register(Prose)
def _(space: Prose, *_: Any, **__: Any) -> NoReturn:
    """Text's layout holds only letters and digits. AsyncVectorEnv adds what to do instead."""
    raise CustomSpaceError(f"{space} has no layout in shared memory.")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="replace").replace(b"\0", _NUL)


def to_text(data: bytes) -> str:
    """The inverse of `to_bytes`, without padding or a character that was cut in two."""
    return data.partition(b"\0")[0].replace(_NUL, b"\0").decode(errors="ignore")


def clipped(text: str, max_bytes: int) -> str:
    """As much of the start of `text` as fits."""
    return to_text(to_bytes(text)[:max_bytes])


@dataclass(frozen=True, eq=False)
class ProseLeaf(Leaf):
    """Takes strings, or the padded bytes that it made of them."""

    @property
    def choices(self) -> tuple[int, ...]:
        return ()

    @property
    def layout(self) -> tuple[Any, ...]:
        return self.path, self.kind, self.shape

    def array(self, value: Any) -> np.ndarray:
        if isinstance(value, np.ndarray) and value.dtype.kind in "UOT":
            value = value.tolist()
        if isinstance(value, str):
            return self._encode([value])[0]
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return self._encode(value)
        return super().array(value)

    def values(self, array: np.ndarray) -> list[str]:
        return [to_text(row.tobytes()) for row in array]

    def value(self, row: np.ndarray) -> str:
        return to_text(row.tobytes())

    def find_fault(self, array: np.ndarray) -> None:
        return None

    def to_json(self) -> dict[str, Any]:
        return {"type": "Prose", "max_length": self.size}

    def __str__(self) -> str:
        return f"Prose({self.size})"

    def _encode(self, texts: Any) -> np.ndarray:
        array = np.zeros((len(texts), self.size), _DTYPE)
        for row, text in zip(array, texts, strict=True):
            if len(data := to_bytes(text)) > self.size:
                raise SpaceError(
                    f"{self.key} has {len(data):,} bytes, but its space is {self}: {text!r:.80}. "
                    "Shorten it, or declare a larger space."
                )
            row[: len(data)] = np.frombuffer(data, _DTYPE)
        return array


@leaf_of.register
def _(space: Prose, key: str, path: Path) -> Leaf:
    low, high = (np.full(space.max_length, bound, _DTYPE) for bound in (0, 255))
    return ProseLeaf(key, path, "Prose", (space.max_length,), _DTYPE, low, high)
