"""Text as a leaf: a string becomes one number for each word, in order, padded with zeros."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf, Path, leaf_of

__all__ = ["Sentence"]

WORD_IDS = 2**15  # 0 is padding
TEXT_FEATURES = 128  # the width in which an encoder gets a text
_MOST_WORDS = 256
_MINIGRID_WORDS = 24  # one length for all tasks, so that an agent can move between them
_BABYAI_WORDS = 72  # four "put … next to …" of 17 words, two "and" and ", then"
_WORD = re.compile(r"\w+|[^\w\s]")
_DTYPE = np.dtype(np.int16)


def split_words(text: str) -> list[str]:
    """Runs of letters and digits, and each punctuation mark."""
    return _WORD.findall(text)


def word_id(word: str) -> int:
    """A number from 1 that is the same in every process. Saved agents depend on it."""
    digest = hashlib.sha256(word.encode(errors="surrogatepass")).digest()
    return 1 + int.from_bytes(digest[:4], "big") % (WORD_IDS - 1)


class Sentence(spaces.Space[str]):
    """Any string of up to `max_words` words. A saved MiniGrid mission space is read as this."""

    def __init__(self, max_words: int) -> None:
        if type(max_words) is not int or not 0 < max_words <= _MOST_WORDS:
            raise SpaceError(f"max_words must be from 1 to {_MOST_WORDS}, but is {max_words!r}.")
        self.max_words = max_words
        super().__init__(dtype=str)

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        count = self.np_random.integers(self.max_words) + 1
        return " ".join(self.np_random.choice(list("abcdefgh"), count))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(split_words(x)) <= self.max_words

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sentence) and other.max_words == self.max_words

    def __repr__(self) -> str:
        return f"Sentence({self.max_words})"


@dataclass(frozen=True, eq=False)
class TextLeaf(Leaf):
    """Takes strings, or the word numbers that it made of them."""

    description: Mapping[str, Any]

    @property
    def float_shape(self) -> tuple[int, ...]:
        return (TEXT_FEATURES,)

    def array(self, value: Any) -> np.ndarray:
        if isinstance(value, np.ndarray) and value.dtype.kind in "UOT":
            value = value.tolist()
        if isinstance(value, str):
            return self._encode(value).copy()
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return np.array([self._encode(item) for item in value], _DTYPE).reshape(-1, self.size)
        return super().array(value)

    def to_json(self) -> dict[str, Any]:
        return dict(self.description)

    def __str__(self) -> str:
        return f"Text({self.size} words)"

    def _encode(self, text: str) -> np.ndarray:
        ids = _padded_ids(text, self.size)
        if len(ids) > self.size:
            raise SpaceError(
                f"{self.key} has {len(ids)} words and punctuation marks, but its space holds "
                f"{self.size}: {text!r:.80}. Shorten it, or declare it as "
                f"rlkit.common.text.Sentence(max_words), which takes up to {_MOST_WORDS}."
            )
        return ids


@lru_cache(maxsize=4096)
def _padded_ids(text: str, length: int) -> np.ndarray:
    ids = [word_id(word) for word in split_words(text)]
    return np.array(ids + [0] * (length - len(ids)), _DTYPE)


@leaf_of.register
def _(space: Sentence, key: str, path: Path) -> Leaf:
    return _leaf(key, path, space.max_words, type="Sentence", max_words=space.max_words)


@leaf_of.register
def _(space: spaces.Text, key: str, path: Path) -> Leaf:
    limits = {"min_length": space.min_length, "max_length": space.max_length}
    words = min(max(space.max_length, 1), _MOST_WORDS)
    return _leaf(key, path, words, type="Text", charset=space.characters, **limits)


@leaf_of.register
def _(space: spaces.Space, key: str, path: Path) -> Leaf:
    """MiniGrid's spaces are known by name, as importing the package takes a while."""
    names = {cls.__name__ for cls in type(space).__mro__ if cls.__module__.startswith("minigrid.")}
    if "MissionSpace" not in names:
        return leaf_of.dispatch(object)(space, key, path)
    usual = _BABYAI_WORDS if "BabyAIMissionSpace" in names else _MINIGRID_WORDS
    return leaf_of(Sentence(min(max(usual, _longest_mission(space)), _MOST_WORDS)), key, path)


def text_from_json(data: Mapping[str, Any]) -> spaces.Space:
    """The space that `TextLeaf.to_json` described."""
    if data["type"] == "Sentence":
        return Sentence(data["max_words"])
    return spaces.Text(data["max_length"], min_length=data["min_length"], charset=data["charset"])


def _longest_mission(space: Any) -> int:
    def length(text: Any) -> int:
        return len(split_words(str(text)))

    longest = [max(choices, key=length) for choices in space.ordered_placeholders or ()]
    return length(space.mission_func(*longest))


def _leaf(key: str, path: Path, words: int, **description: Any) -> Leaf:
    low, high = (np.full(words, bound, _DTYPE) for bound in (0, WORD_IDS - 1))
    return TextLeaf(key, path, "Text", (words,), _DTYPE, low, high, description)
