"""Words as numbers, for the small networks that work without a model's tokenizer."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from torch import Tensor

from rlkit.common.network import to_tensor
from rlkit.common.text import split_words, word_id

WORDS = 4_096  # words that share a number share an embedding


@lru_cache(maxsize=16_384)
def word_numbers(text: str) -> np.ndarray:
    return np.array([_number(word) for word in split_words(text.casefold())], np.int64)


def padded(rows: Sequence[np.ndarray], device: str) -> tuple[Tensor, Tensor]:
    """The rows as one (B, longest) tensor, and which of its cells are filled."""
    lengths = np.array([len(row) for row in rows])
    filled = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    table = np.zeros(filled.shape, np.int64)
    table[filled] = np.concatenate(rows)
    return to_tensor(table, device), to_tensor(filled, device)


@lru_cache(maxsize=65_536)
def _number(word: str) -> int:
    return word_id(word) % WORDS
