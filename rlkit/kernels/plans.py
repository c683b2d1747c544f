"""The latent planner's draw and loss. B is the batch, D the width of a plan τ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.autograd import Gradients, attach, runs_natively, scaled
from rlkit.kernels.backend import native
from rlkit.kernels.gather import take_rows
from rlkit.kernels.share import SHARE, batch_mean

_LOWEST_LOG_STD = -3.0  # and the highest is 0, or a wide Gaussian would make the KL term free


class PlanStats(NamedTuple):
    plan_kl: float
    plan_error: float


def mean_and_log_std(gaussians: Tensor) -> tuple[Tensor, Tensor]:
    """Reads rows of D means and then D spreads, all between −1 and 1."""
    mean, spread = gaussians.chunk(2, 1)
    return mean, (1 - spread) * (_LOWEST_LOG_STD / 2)


def draw_plans(gaussians: Tensor, later: np.ndarray, noise: Tensor) -> Sequence[Tensor]:
    """The mean μ, the sample μ + σ × noise, and KL[p(τ_t+1) ‖ p(τ_t)] / D for each of B steps.

    p(τ_t) is in the first B rows of `gaussians`, and p(τ_t+1) in the rows `later`. `noise` (B, D)
    is a constant.
    """
    if runs_natively(gaussians):
        inputs = gaussians, later, noise
        *outputs, deviation = native.nn.draw_plans(*inputs)

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return (native.nn.draw_plans_backward(*inputs, deviation, *grads),)

        return attach(outputs, pullback, gaussians)
    mean, log_std = mean_and_log_std(gaussians[: len(later)])
    next_mean, next_log_std = mean_and_log_std(take_rows(gaussians, later))
    std, log_ratio = log_std.exp(), next_log_std - log_std
    kl = ((2 * log_ratio).exp() + ((next_mean - mean) / std).square() - 1) / 2 - log_ratio
    return mean, mean + std * noise.detach(), kl.mean(1)


def plan_loss(
    guess: Tensor,
    kl: Tensor,
    change: Tensor,
    reward: Tensor,
    has_next: Tensor,
    weight: Tensor | None,
    *,
    prediction_weight: float,
    kl_weight: float,
    free_bits: float,
) -> tuple[Tensor, PlanStats]:
    """E w [c_p × error + c_k × max(KL − free_bits, 0)], with w = `weight`, or 1.

    `guess` (B, F + 1) predicts the features' `change` (B, F) and then the reward, both scaled to
    about unit size. The error is the mean square for the first plus the square for the second. The
    change and the KL count only where `has_next` is 1. Only `guess` and `kl` get gradients.
    """
    if runs_natively(guess) and runs_natively(kl) and SHARE.get() is None:
        result, figures, *own = native.nn.plan_loss(
            guess, kl, change, reward, has_next, weight, prediction_weight, kl_weight, free_bits
        )

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return [scaled(grad, grads[0]) for grad in own]

        return attach((result,), pullback, guess, kl)[0], PlanStats(*figures)
    means = batch_mean(torch.cat([change, reward[:, None], has_next[:, None]], 1).square())
    targets = [_unit(change, means[:-2]), _unit(reward[:, None], means[-2:-1])]
    error = (guess - torch.cat(targets, 1).detach()).square()
    error = error[:, :-1].mean(1) * has_next + error[:, -1]
    loss = prediction_weight * error + kl_weight * (kl - free_bits).clamp(min=0) * has_next
    with torch.no_grad():
        stats = torch.stack([(kl * has_next).mean() / means[-1].clamp(min=1e-12), error.mean()])
    return (loss if weight is None else loss * weight.detach()).mean(), PlanStats(*stats.tolist())


def _unit(targets: Tensor, mean_square: Tensor) -> Tensor:
    """Each column at about unit size, so that the loss weighs the same in any environment."""
    size = mean_square.sqrt()
    return targets / (size + 0.05 * size.mean() + 1e-8)
