"""Memory for batches of images.

These are so large that the allocator hands them back to the system after each update, and faulting
their pages in again takes longer than filling them.
"""

import math

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.backend import why_not_native

_HUGE = 2**20  # floats: from here on, NumPy asks for huge pages, which torch does not
_CACHE_LINE = 64  # bytes


def huge_empty(*shape: int) -> np.ndarray:
    """An empty float32 array, on huge pages if it is large, and aligned as torch's are."""
    size = 4 * math.prod(shape)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


def scale_bytes(x: Tensor, scale: float) -> Tensor:
    """`x.float() * scale` for uint8, in one pass if it is large."""
    if why_not_native() or type(x) is not Tensor or not x.is_cpu or x.numel() < _HUGE:
        return x.float() * scale
    return torch.from_numpy(np.multiply(x.numpy(), np.float32(scale), out=huge_empty(*x.shape)))
