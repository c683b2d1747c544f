"""Joins and gathers, as native nodes: between native kernels, they keep torch's engine out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.autograd import Gradients, attach, runs_natively
from rlkit.kernels.backend import native


def join(*parts: Tensor) -> Tensor:
    """`torch.cat(parts, 1)`."""
    if not (all(map(runs_natively, parts)) and any(map(_learns, parts))):
        return torch.cat(parts, 1)
    arrays = [part.numpy(force=True) for part in parts]

    def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
        own, stop = [], 0
        for part, array in zip(parts, arrays, strict=True):
            start, stop = stop, stop + array.shape[1]
            own.append(grads[0][:, start:stop].copy() if part.requires_grad else None)
        return own

    return attach((np.concatenate(arrays, 1),), pullback, *parts)[0]


def take_rows(x: Tensor, index: np.ndarray) -> Tensor:
    """`x[index]`, for row numbers from 0 up."""
    if not (runs_natively(x) and _learns(x) and x.dim() == 2):
        return x.index_select(0, torch.from_numpy(index).to(x.device))

    def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
        return (native.nn.take_rows_backward(grads[0], index, len(x)),)

    return attach((x.numpy(force=True).take(index, 0),), pullback, x)[0]


def take_windows(
    tokens: Tensor, memory: Tensor | None, lengths: np.ndarray, rows: np.ndarray, size: int
) -> Tensor:
    """The `size` tokens that end at each of `rows`, oldest first, as (len(rows), size × width).

    `tokens` (N, width) holds runs of `lengths`, end to end. What comes before each run is in
    `memory` (runs, size − 1, width), or is zeros.
    """
    if runs_natively(tokens) and (memory is None or not _learns(memory)):
        taken = native.nn.take_windows(tokens, memory, lengths, rows, size)

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return (native.nn.take_windows_backward(grads[0], lengths, rows, size, len(tokens)),)

        return attach((taken,), pullback, tokens)[0] if _learns(tokens) else torch.from_numpy(taken)
    run = np.repeat(np.arange(len(lengths)), lengths)[rows, None]
    source = rows[:, None] + np.arange(1 - size, 1)
    position = source - (np.cumsum(lengths) - lengths)[run]
    if memory is None:
        earlier, before = tokens.new_zeros(1, tokens.shape[1]), np.zeros_like(source)
    else:
        earlier, before = memory.flatten(0, 1), (run + 1) * (size - 1) + position
    index = np.where(position < 0, before, len(earlier) + source).reshape(-1)
    return take_rows(torch.cat([earlier, tokens]), index).reshape(len(rows), -1)


def _learns(tensor: Tensor) -> bool:
    return tensor.requires_grad and torch.is_grad_enabled()
