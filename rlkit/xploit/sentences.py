"""From a text's word numbers to a fixed vector, as one-hot is for a choice."""

import hashlib
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.leaf import Leaf
from rlkit.common.network import Kernel
from rlkit.common.text import TEXT_FEATURES, WORD_IDS
from rlkit.kernels.autograd import runs_natively

_WIDTH = TEXT_FEATURES // 2
_BASE = 128  # a word's number has two digits, so that two small tables do for one large
_SCALE = 0.25  # gives a text about the norm of eight one-hot choices


class SentenceCode(nn.Module):
    """[Σ word(wᵢ), Σ word(wᵢ) ⊙ place(i)] / √n, with fixed pseudo-random vectors of ±1.

    The first half says which words occur, and the second where. Such vectors are nearly
    orthogonal, so a linear layer on them learns what an embedding table would.
    """

    high: Tensor
    low: Tensor
    place: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        self.leaf = leaf
        for name, table in zip(("high", "low", "place"), _tables(leaf.size), strict=True):
            self.register_buffer(name, torch.tensor(table), persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        if type(ids) is Tensor and runs_natively(self.place):
            return torch.from_numpy(_codes(ids.numpy()))
        return self.reference(ids)

    def reference(self, ids: Tensor) -> Tensor:
        ids = ids.float()
        high, present = (ids / _BASE).floor(), (ids > 0).float().unsqueeze(2)
        lookup = nn.functional.embedding
        words = lookup(high.long(), self.high) * lookup((ids - high * _BASE).long(), self.low)
        words = words * present
        sums = torch.cat([words.sum(1), (words * self.place).sum(1)], 1)
        return sums * (_SCALE / present.sum(1).clamp(min=1).sqrt())

    def kernel(self) -> Kernel:
        return _codes


def _codes(ids: np.ndarray) -> np.ndarray:
    """`reference`, remembered for each text: an episode repeats its own at every step."""
    rows = np.ascontiguousarray(ids, np.int16).view(f"V{2 * ids.shape[1]}").ravel().tolist()
    return np.ndarray((len(rows), TEXT_FEATURES), np.float32, bytearray().join(map(_code, rows)))


@lru_cache(maxsize=8192)
def _code(row: bytes) -> bytes:
    ids = np.frombuffer(row, np.int16)
    high, low, place = _tables(len(ids))
    words = high[ids // _BASE] * low[ids % _BASE] * (ids > 0)[:, None]
    sums = np.concatenate([words.sum(0), (words * place).sum(0)])
    return (sums * np.float32(_SCALE / max(int(np.count_nonzero(ids)), 1) ** 0.5)).tobytes()


@cache
def _tables(words: int) -> tuple[np.ndarray, ...]:
    return _signs(b"high", WORD_IDS // _BASE), _signs(b"low", _BASE), _signs(b"place", words)


def _signs(name: bytes, rows: int) -> np.ndarray:
    """From a hash, since a generator's stream may change with NumPy's version."""
    bits = np.frombuffer(hashlib.shake_128(name).digest(rows * _WIDTH // 8), np.uint8)
    return np.unpackbits(bits).reshape(rows, _WIDTH).astype(np.float32) * 2 - 1
