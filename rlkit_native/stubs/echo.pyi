"""EchoRL's kernels, on vectors. `rlkit.kernels` checks values and broadcasts before calling them.

Inputs of another dtype or layout are converted. A wrong shape raises ValueError.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_F: TypeAlias = NDArray[np.float64]
_I: TypeAlias = NDArray[np.int64]

def attended_pairs(length: _I, reused: _I) -> _I:
    """t(t + 1)/2 - t'(t' + 1)/2, with t from 0 to 2**32 - 1 and t' clamped to [0, t]."""

def priorities(reward: _F, cost: _F, wait: _F, eps: float) -> _F: ...
def totals(reward: _F, rollout: _F, learner: _F) -> tuple[float, float]:
    """The sum of `reward`, and that of `rollout` and of the sizes of `learner`."""

def moving_average(plans: _F, mean: _F, decay: float) -> _F:
    """A copy of `mean` (D,), moved towards each of `plans` (N, D) in turn."""

def surprise(plans: _F, mean: _F, reward: _F, alpha: float) -> _F: ...
def softmax_sample(score: _F, fraction: _F, temperature: float, beta: float) -> tuple[_I, _F]:
    """An index and its weight for each uniform fraction in [0, 1)."""

class RadixTree:
    def __init__(self) -> None: ...
    def size(self) -> int: ...
    def match(self, tokens: _I) -> int: ...
    def slots(self, tokens: _I) -> _I: ...
    def insert(self, tokens: _I, slots: _I) -> int:
        """Returns how many of the tokens were there already."""
    def remove(self, tokens: _I) -> _I | None:
        """The freed slots, or None if the sequence was not inserted."""
