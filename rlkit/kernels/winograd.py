"""The transforms of Winograd's convolution, which trades multiplications for additions.

Along one axis, y = Aᵀ ((G w) ⊙ (B x)). The images are small, so each matrix holds all the tiles of
an axis, and every step is a matrix product.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

_POINTS = (0, 1, -1, 2, -0.5)  # and infinity. More of them would cost precision.


class Transforms(NamedTuple):
    output: Tensor  # A
    input: Tensor  # B
    weight: Tensor  # G


@cache
def transforms(outputs: int, taps: int) -> Transforms:
    """For an axis with that many outputs, and a kernel of that many taps."""
    longest = len(_POINTS) + 2 - taps
    a, b, g = [], [], []
    for tile in np.array_split(np.arange(outputs), -(-outputs // longest)):
        points, margins = len(tile) + taps - 1, ((0, 0), (tile[0], outputs - 1 - tile[-1]))
        a.append(np.pad(_powers(points, len(tile)), margins))
        b.append(np.pad(np.linalg.inv(_powers(points, points)).T, margins))
        g.append(_powers(points, taps))
    return Transforms(*(torch.tensor(np.vstack(rows), dtype=torch.float32) for rows in (a, b, g)))


def along_both(down: Tensor, across: Tensor, x: Tensor) -> Tensor:
    """Applies a matrix to each of the last two axes of four. In memory, those two come first."""
    rows, channels, height, width = x.shape
    half = (down @ x.permute(2, 3, 0, 1).reshape(height, -1)).view(len(down), width, -1)
    whole = torch.bmm(across.expand(len(down), -1, -1), half)
    return whole.view(len(down), len(across), rows, channels).permute(2, 3, 0, 1)


def _powers(points: int, count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at each point."""
    return np.vstack([np.vander(_POINTS[: points - 1], count, increasing=True), np.eye(count)[-1]])
