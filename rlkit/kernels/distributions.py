"""Sampling and scoring of actions.

Noise is an argument, so the kernel, the reference and an exported graph all give the same action
for the same noise. Without noise, the action is the mode. B is the batch, A the number of choices
and D the width of a continuous action.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlkit.kernels.autograd import Gradients, attach, runs_natively
from rlkit.kernels.backend import native
from rlkit.kernels.inputs import KernelError

LOG_STD_RANGE = (-20.0, 2.0)
_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_LOWEST = torch.finfo(torch.float32).min


def best_allowed(values: Tensor, mask: Tensor | None) -> Tensor:
    """The index (B, 1) of each row's largest allowed value; the first, at a tie."""
    return _masked(values, mask).argmax(1, keepdim=True)


def categorical_act(
    logits: Tensor, uniform: Tensor | None, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    """An action (B, 1) from softmax(logits), by inverse CDF at `uniform` (B, 1); and its log p."""
    log_p = _masked(logits, mask).log_softmax(1)
    index = best_allowed(logits, mask) if uniform is None else _inverse_cdf(log_p.exp(), uniform)
    return index.float(), log_p.gather(1, index).squeeze(1)


def categorical_score(logits: Tensor, action: Tensor, mask: Tensor | None) -> Sequence[Tensor]:
    """log p(action) and the entropy −Σ p log p over the allowed choices, both (B,)."""
    if runs_natively(logits):
        inputs = logits, action, mask

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return (native.nn.categorical_score_backward(*inputs, grads[0], grads[1]),)

        try:
            return attach(native.nn.categorical_score(*inputs), pullback, logits)
        except ValueError as error:  # a stored action that is not among the choices
            raise KernelError(str(error)) from None
    log_p = _masked(logits, mask).log_softmax(1)
    finite = log_p if mask is None else torch.where(mask, log_p, 0)
    return log_p.gather(1, action.long()).squeeze(1), -(log_p.exp() * finite).sum(1)


def log_chances(logits: Tensor, mask: Tensor | None) -> Tensor:
    """log softmax(logits), as (B, A). A masked choice has chance 0, but a finite logarithm."""
    return _masked(logits, mask).log_softmax(1).clamp(min=-1e4)


def epsilon_greedy_act(
    q: Tensor, uniform: Tensor | None, mask: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor]:
    """The best allowed action, or where uniform[:, 0] < ε the one that uniform[:, 1] picks."""
    best = best_allowed(q, mask)
    if uniform is None:
        return best.float(), torch.zeros_like(q[:, 0])
    allowed = torch.ones_like(q) if mask is None else mask.float()
    index = torch.where(uniform[:, :1] < epsilon, _inverse_cdf(allowed, uniform[:, 1:]), best)
    chance = epsilon / allowed.sum(1) + (1 - epsilon) * (index == best).squeeze(1)
    return index.float(), chance.log()


def gaussian_act(mean: Tensor, log_std: Tensor, noise: Tensor | None) -> tuple[Tensor, Tensor]:
    """mean + σ × noise, for mean (B, D) and log σ (D,); and its log-density."""
    if noise is None:
        return mean, gaussian_log_density(torch.zeros_like(mean), log_std)
    return mean + log_std.exp() * noise, gaussian_log_density(noise, log_std)


def gaussian_score(mean: Tensor, log_std: Tensor, action: Tensor) -> Sequence[Tensor]:
    """The log-density of `action` and the entropy Σ (log σ + ½ log 2πe), both (B,)."""
    if runs_natively(mean) and not action.requires_grad:
        inputs = mean, log_std, action

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return native.nn.gaussian_score_backward(*inputs, grads[0], grads[1])

        return attach(native.nn.gaussian_score(*inputs), pullback, mean, log_std)
    entropy = gaussian_entropy(log_std).expand(len(mean))
    return gaussian_log_density((action - mean) / log_std.exp(), log_std), entropy


def gaussian_log_density(z: Tensor, log_std: Tensor) -> Tensor:
    """The log-density (B,) of actions that lie z (B, D) standard deviations from the mean."""
    return (-0.5 * z * z - log_std - _HALF_LOG_2PI).sum(1)


def gaussian_entropy(log_std: Tensor) -> Tensor:
    return (log_std + 0.5 + _HALF_LOG_2PI).sum(-1)


def squashed_act(params: Tensor, noise: Tensor | None) -> Sequence[Tensor]:
    """a = tanh(u), u = mean + σ × noise, and log p(a) = log N(u) − Σ log(1 − a²).

    `params` (B, 2D) holds the means, then log σ. Both results are differentiable.
    """
    if noise is not None and runs_natively(params):
        inputs = params, noise

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return (native.nn.squashed_act_backward(*inputs, grads[0], grads[1]),)

        return attach(native.nn.squashed_act(*inputs), pullback, params)
    width = params.shape[1] // 2
    return squash(*gaussian_act(params[:, :width], params[:, width:].clamp(*LOG_STD_RANGE), noise))


def squash(u: Tensor, log_p: Tensor) -> Sequence[Tensor]:
    """tanh(u) and its log-density, from u (B, D) and its own (B,)."""
    # log(1 − tanh² u), in a form that stays finite for large |u|
    log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))
    return u.tanh(), log_p - log_slope.sum(1)


def _masked(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else torch.where(mask, values, _LOWEST)


def _inverse_cdf(weights: Tensor, uniform: Tensor) -> Tensor:
    """The first choice whose running weight passes uniform × total. It never has weight 0."""
    running = weights.cumsum(1)
    total = running[:, -1:]
    return ((running <= uniform * total) & (running < total)).sum(1, keepdim=True)
