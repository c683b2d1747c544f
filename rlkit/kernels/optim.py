"""Adam and Polyak averaging, each one pass over a flat buffer."""

import math

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.autograd import runs_natively
from rlkit.kernels.backend import native


def adam_step(
    params: Tensor,
    grads: Tensor,
    mean: Tensor,
    square: Tensor,
    step: int,
    lr: float,
    betas: tuple[float, float],
    eps: float,
    max_norm: float,
) -> float:
    """Clips `grads` to `max_norm`, takes Adam's step number `step` (from 1), and zeroes `grads`.

    Returns the norm before clipping. If that is not finite, nothing is changed.
    """
    if runs_natively(params):
        return native.nn.adam_step(params, grads, mean, square, step, lr, *betas, eps, max_norm)
    norm = float(torch.linalg.vector_norm(grads))
    if math.isfinite(norm):
        if norm + 1e-6 > max_norm:
            grads.mul_(max_norm / (norm + 1e-6))
        mean.lerp_(grads, 1 - betas[0])
        square.mul_(betas[1]).addcmul_(grads, grads, value=1 - betas[1])
        spread = square.sqrt().div_(math.sqrt(1 - betas[1] ** step)).add_(eps)
        params.addcdiv_(mean, spread, value=-lr / (1 - betas[0] ** step))
        grads.zero_()
    return norm


def polyak(target: Tensor, source: Tensor, tau: float) -> None:
    """target ← target + τ (source − target), for contiguous tensors that need no gradient."""
    if tau == 1:
        target.copy_(source)
    elif runs_natively(target) and target.is_contiguous():
        native.nn.polyak(np.ravel(target.numpy()), np.ravel(source.numpy()), tau)
    else:
        target.lerp_(source, tau)
