"""Loss heads: from the networks' outputs to one number. B is the batch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.autograd import Gradients, attach, runs_natively, scaled
from rlkit.kernels.backend import native
from rlkit.kernels.distributions import best_allowed
from rlkit.kernels.inputs import KernelError, insist
from rlkit.kernels.share import SHARE, batch_mean

__all__ = ["policy_gradient_loss", "ppo_loss", "q_target", "standardized", "td_loss", "value_loss"]


class PpoStats(NamedTuple):
    policy_loss: float
    value_loss: float
    entropy: float
    approx_kl: float
    clip_fraction: float


def ppo_loss(
    log_prob: Tensor,
    entropy: Tensor,
    value: Tensor,
    old_log_prob: Tensor,
    advantage: Tensor,
    returns: Tensor,
    *,
    clip_range: float,
    vf_coef: float,
    ent_coef: float,
    normalize_advantage: bool,
    weight: Tensor | None = None,
    policy_weight: Tensor | None = None,
) -> tuple[Tensor, PpoStats]:
    """−E u min(ρA, clip(ρ, 1 ± ε) A) + c_v E w (V − R)² − c_e E w H, with ρ = π / π_old.

    Equation 9 of Schulman et al. 2017, with w = `weight` and u = `policy_weight`, both 1 by
    default. E is the mean over B. `value` is (B, 1), and all else (B,). Only the first three
    tensors get gradients.

    The advantages' mean and deviation, the KL and the clip fraction are weighted by u, so a row
    with u = 0 has no effect on the policy term, whatever it holds.
    """
    if weight is not None:
        _check_weights("weight", weight, log_prob)
    if policy_weight is not None:
        _check_weights("policy_weight", policy_weight, log_prob)
    shared = SHARE.get() is not None  # the kernel would see only this learner's rows
    if shared and normalize_advantage:
        if policy_weight is not None:
            advantage = advantage.where(policy_weight > 0, 0)
        advantage, normalize_advantage = standardized(advantage, policy_weight), False
    if runs_natively(log_prob) and runs_natively(value):
        tensors = log_prob, entropy, value, old_log_prob, advantage, returns
        result, figures, *own = native.nn.ppo_loss(
            *tensors, clip_range, vf_coef, ent_coef, normalize_advantage, weight, policy_weight
        )

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return [scaled(grad, grads[0]) for grad in own]

        if shared and policy_weight is not None:
            part = float((policy_weight.mean() / batch_mean(policy_weight)).nan_to_num(0))
            figures = *figures[:3], part * figures[3], part * figures[4]
        return attach((result,), pullback, log_prob, entropy, value)[0], PpoStats(*figures)
    advantage, log_ratio = advantage.detach(), log_prob - old_log_prob.detach()
    if policy_weight is not None:
        policy_weight = policy_weight.detach().to(log_prob.dtype)
        advantage, log_ratio = (x.where(policy_weight > 0, 0) for x in (advantage, log_ratio))
    if normalize_advantage:
        advantage = standardized(advantage, policy_weight)
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    policy_loss = -_mean(torch.minimum(ratio * advantage, clipped * advantage), policy_weight)
    value_loss = _mean((value.squeeze(1) - returns.detach()).square(), weight)
    mean_entropy = _mean(entropy, weight)
    with torch.no_grad():
        share = None if policy_weight is None else policy_weight / batch_mean(policy_weight)
        share = None if share is None else share.nan_to_num(0)  # if every weight is 0
        kl, fraction = _mean(ratio - 1 - log_ratio, share), _mean((ratio != clipped).float(), share)
        stats = torch.stack([policy_loss, value_loss, mean_entropy, kl, fraction]).tolist()
    return policy_loss + vf_coef * value_loss - ent_coef * mean_entropy, PpoStats(*stats)


def policy_gradient_loss(
    log_prob: Tensor,
    entropy: Tensor,
    value: Tensor,
    advantage: Tensor,
    returns: Tensor,
    **options: Any,
) -> tuple[Tensor, dict[str, float]]:
    """A loss with the gradient of −E u A log π + c_v E w (V − R)² − c_e E w H, and its figures.

    That is `ppo_loss`, whose other options it takes, at ρ = 1. The policy's term there is −E u A.
    """
    tensors = log_prob, entropy, value, log_prob.detach(), advantage, returns
    loss, stats = ppo_loss(*tensors, clip_range=1.0, **options)
    return loss, dict(zip(stats._fields, stats[:3], strict=False))


def value_loss(value: Tensor, returns: Tensor, weight: Tensor | None = None) -> Tensor:
    """½ E w (V − R)², for `value` (B, 1)."""
    return td_loss(value, None, returns, torch.ones_like(returns) if weight is None else weight)[0]


def _check_weights(name: str, weight: Tensor, like: Tensor) -> None:
    if weight.shape != like.shape:
        raise KernelError(f"{name} has shape {tuple(weight.shape)}, but must be ({len(like)},).")
    values = weight.numpy(force=True)
    insist((values >= 0) & (values < math.inf), name, values, "finite and at least 0")


def _mean(values: Tensor, weight: Tensor | None) -> Tensor:
    return (values if weight is None else weight.detach().to(values.dtype) * values).mean()


def standardized(values: Tensor, weight: Tensor | None) -> Tensor:
    """Divides by the unbiased deviation. Fewer than two rows have none, and stay as they are."""
    if (share := SHARE.get()) is None:
        return _standardized(values, weight)
    if weight is None:
        return _standardized(share.joined(values), None)[share.rows]
    return _standardized(*share.joined(torch.stack([values, weight], 1)).unbind(1))[share.rows]


def _standardized(values: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return (values - values.mean()) / (values.std() + 1e-8) if len(values) > 1 else values
    if weight.count_nonzero() < 2:
        return values
    if not (values.is_cpu or values.is_cuda):  # MPS has no float64
        return _standardized(values.cpu(), weight.cpu()).to(values.device)
    share = weight.double() / weight.double().sum()
    centred = values - (share * values).sum()
    variance = (share * centred.square()).sum() / (share * (1 - share)).sum()
    return (centred / (variance.sqrt() + 1e-8)).to(values.dtype)


def q_target(
    next_q: Tensor, chooser: Tensor, mask: Tensor | None, reward: Tensor, discount: Tensor
) -> Tensor:
    """y = r + discount × next_q[a*], where a* is the allowed action that `chooser` rates best.

    With the online network as `chooser` this is double Q-learning. The result is a constant.
    """
    if runs_natively(next_q):
        return torch.from_numpy(native.nn.q_target(next_q, chooser, mask, reward, discount))
    return (reward + discount * next_q.gather(1, best_allowed(chooser, mask)).squeeze(1)).detach()


def td_loss(
    q: Tensor, action: Tensor | None, target: Tensor, weight: Tensor, huber: float | None = None
) -> tuple[Tensor, Tensor]:
    """E[w × ℓ(Q − y)], where ℓ(δ) is δ²/2 up to |δ| = huber and linear beyond; and each row's |δ|.

    With `action` (B, 1), Q is that column of `q`. Without, each column is a critic: their losses
    add, and their |δ| are averaged. `target` and `weight` are constants.
    """
    huber = huber or math.inf
    if runs_natively(q):
        result, errors, own = native.nn.td_loss(q, action, target, weight, huber)

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return (scaled(own, grads[0]),)

        return attach((result,), pullback, q)[0], torch.from_numpy(errors)
    chosen = q if action is None else q.gather(1, action.long())
    error = (chosen - target.detach()[:, None]).abs()
    quadratic = error.clamp(max=huber)
    loss = (quadratic * (error - 0.5 * quadratic)).sum(1)
    return (weight.detach() * loss).mean(), error.detach().mean(1)
