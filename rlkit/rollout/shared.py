"""The arrays through which a collector and its workers exchange one step."""

import math
import mmap
import os
import tempfile
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.rollout.reader import Reader
from rlkit.rollout.records import Packing

_ALIGNMENT = 64


def anonymous_file() -> int:
    """The descriptor of a file without a name, which no crash can leave behind."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("rlkit-envs")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def copy_rows(targets: Leaves, leaves: Leaves, rows: Any = ...) -> None:
    for target, leaf in zip(targets, leaves, strict=True):
        target[rows] = leaf[rows]


class SharedStep:
    """Views of the given `rows` of a file that holds one step of `count` envs."""

    def __init__(self, file: int, reader: Reader, count: int, rows: slice = slice(None)) -> None:
        obs = [(leaf.shape, leaf.dtype) for leaf in reader.codec.leaves]
        action = [(leaf.shape, leaf.dtype) for leaf in reader.actions.leaves]
        flag, mask = ((), np.dtype(bool)), ((reader.actions.mask_width or 1,), np.dtype(bool))
        layout = [*action, *obs, *obs, ((), np.dtype(np.float32)), flag, flag, flag, mask, mask]
        layout.insert(0, ((Packing(reader).size,), np.dtype(np.uint8)))
        starts = [0]
        for shape, dtype in layout:
            size = count * math.prod(shape) * dtype.itemsize
            starts.append(starts[-1] + math.ceil(size / _ALIGNMENT) * _ALIGNMENT)
        if not os.fstat(file).st_size:
            os.ftruncate(file, starts[-1])
        memory = mmap.mmap(file, starts[-1])  # unmapped when the last view is dropped
        views = (
            np.ndarray((count, *shape), dtype, memory, start)[rows]
            for (shape, dtype), start in zip(layout, starts, strict=False)
        )
        #: Envs that step apart write each transition here, packed, and always write `obs`.
        self.record = next(views)
        self.action = [next(views) for _ in action]
        self.next_obs = [next(views) for _ in obs]
        #: Envs that step together write `obs` and `mask` only when an episode starts or resumes.
        self.obs = [next(views) for _ in obs]
        self.reward, self.terminated, self.truncated, self.first, self.mask, self.next_mask = views
