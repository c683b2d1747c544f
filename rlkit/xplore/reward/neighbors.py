"""Distances to nearest neighbours."""

from typing import Annotated

import numpy as np
import torch

from rlkit.common.options import Range

Order = Annotated[float, Range(0, 0.99)]  # Rényi's α. At 1, every state would get the same bonus
_PAIRS = 2**20  # distances that are held at once


def nearest(
    points: np.ndarray, among: np.ndarray, k: int, allowed: np.ndarray | None = None
) -> np.ndarray:
    """The squared distances (N, k) from each point to its nearest, in order; inf for those lacking.

    `allowed` (N, len(among)) says which pairs count.
    """
    found = np.full((len(points), k), np.inf)
    count, step = min(k, len(among)), max(_PAIRS // len(among), 1)
    # A product ranks the pairs quickly but rounds badly, so the winners are measured again.
    center = among.mean(0)
    ours, theirs = torch.from_numpy(points - center), torch.from_numpy(among - center)
    norms = theirs.square().sum(1)
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        ranks = torch.addmm(norms, ours[rows], theirs.T, alpha=-2)
        if allowed is not None:
            ranks.masked_fill_(torch.from_numpy(~allowed[rows]), np.inf)
        best, index = (part.numpy() for part in ranks.topk(count, largest=False))
        exact = np.square(points[rows, None] - among[index], dtype=np.float64).sum(2)
        found[rows, :count] = np.sort(np.where(np.isinf(best), np.inf, exact))
    return found


def kth(squares: np.ndarray) -> np.ndarray:
    """From `nearest`: the distance to the k-th neighbour, or to the last one that there is."""
    return np.sqrt(np.where(np.isinf(squares), 0, squares).max(1))
