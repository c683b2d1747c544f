"""Loss heads: from the networks' outputs to one number. B is the batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.autograd import (
    Gradients,
    attach,
    runs_natively,
    scaled,
)
from rlkit.kernels.backend import native
from rlkit.kernels.distributions import best_allowed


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
) -> tuple[Tensor, PpoStats]:
    """−E min(ρA, clip(ρ, 1 ± ε) A) + c_v E (V − R)² − c_e E H, with ρ = π / π_old.

    Equation 9 of Schulman et al. 2017. `value` is (B, 1), and all else (B,). The last three
    tensors are constants.
    """
    if runs_natively(log_prob) and runs_natively(value):
        tensors = log_prob, entropy, value, old_log_prob, advantage, returns
        result, figures, *own = native.nn.ppo_loss(
            *tensors, clip_range, vf_coef, ent_coef, normalize_advantage
        )

        def pullback(grads: Sequence[np.ndarray], _: bool) -> Gradients:
            return [scaled(grad, grads[0]) for grad in own]

        return attach((result,), pullback, log_prob, entropy, value)[0], PpoStats(*figures)
    advantage = advantage.detach()
    if normalize_advantage and len(advantage) > 1:
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    log_ratio = log_prob - old_log_prob.detach()
    ratio = log_ratio.exp()
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    policy_loss = -torch.minimum(ratio * advantage, clipped * advantage).mean()
    value_loss = (value.squeeze(1) - returns.detach()).square().mean()
    mean_entropy = entropy.mean()
    with torch.no_grad():
        kl, fraction = (ratio - 1 - log_ratio).mean(), (ratio != clipped).float().mean()
        stats = torch.stack([policy_loss, value_loss, mean_entropy, kl, fraction]).tolist()
    return policy_loss + vf_coef * value_loss - ent_coef * mean_entropy, PpoStats(*stats)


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
