"""EchoRL's model of attention cost, and the priority and efficiency that are built on it.

Arguments are numbers or arrays that broadcast together. Numbers alone give a Python number.
"""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.inputs import (
    INT64_MAX,
    KernelError,
    flattened,
    insist,
    integers,
    number,
    reals,
    result,
)

MAX_LENGTH = 2**32 - 1  # the last t whose t(t + 1)/2 fits int64


def attention_bandwidth_cost(seq_len: ArrayLike, scale: float = 1) -> Any:
    """b(t) = scale · t(t + 1)/2: exact int64 if `scale` is an integer, and otherwise float64."""
    return effective_bandwidth_cost(seq_len, 0, scale)


def effective_bandwidth_cost(seq_len: ArrayLike, reuse_len: ArrayLike, scale: float = 1) -> Any:
    """b(t) − b(t′), with the reused length t′ clamped to [0, t]. Its type is that of b."""
    factor, lengths = number("scale", scale), integers("seq_len", seq_len)
    insist((lengths >= 0) & (lengths <= MAX_LENGTH), "seq_len", lengths, f"from 0 to {MAX_LENGTH}")
    shape, (lengths, reused) = flattened(
        seq_len=lengths, reuse_len=integers("reuse_len", reuse_len)
    )
    pairs = _attended_pairs(lengths, reused)
    if not isinstance(scale, Integral):
        with np.errstate(over="ignore"):
            return result("The cost", pairs * factor, shape)
    if scale != 1 and int(pairs.max(initial=1)) * int(scale) > INT64_MAX:
        raise KernelError(f"With scale={scale} the cost overflows int64. Give scale as a float.")
    return result("The cost", pairs * int(scale), shape)


def bandwidth_aware_priorities(
    rewards: ArrayLike, costs: ArrayLike, queue_times: ArrayLike, eps: float = 1e-6
) -> Any:
    """r / (b_eff + q + ε), literally: waiting lowers a positive priority."""
    eps = number("eps", eps)
    shape, (reward, cost, wait) = flattened(
        rewards=reals("rewards", rewards),
        costs=reals("costs", costs, least=0),
        queue_times=reals("queue_times", queue_times, least=0),
    )
    if eps == 0 and ((cost == 0) & (wait == 0)).any():
        raise KernelError("With eps=0, a cost and queue time of 0 divide by zero. Give eps > 0.")
    if why_not_native() is None:
        return result("A priority", native.echo.priorities(reward, cost, wait, eps), shape)
    with np.errstate(over="ignore"):
        return result("A priority", reward / (cost + wait + eps), shape)


def bandwidth_efficiency(
    total_reward: ArrayLike, rollout_cost: ArrayLike, learner_cost: ArrayLike
) -> float:
    """η_bw = Σ r / (Σ b_eff + Σ |w · ℓ_PG|), or 0 if the denominator is 0.

    Each argument is a total, or an array of any length that is summed.
    """
    reward = reals("total_reward", total_reward).ravel()
    rollout = reals("rollout_cost", rollout_cost, least=0).ravel()
    learner = reals("learner_cost", learner_cost).ravel()
    gain, cost = _totals(reward, rollout, learner)
    ratio = gain / cost if cost else 0.0
    if not all(map(math.isfinite, (gain, cost, ratio))):
        raise KernelError("η_bw overflows float64. Scale the inputs down.")
    return ratio


def _totals(reward: np.ndarray, rollout: np.ndarray, learner: np.ndarray) -> tuple[float, float]:
    if why_not_native() is None:
        return native.echo.totals(reward, rollout, learner)
    with np.errstate(over="ignore", invalid="ignore"):
        return float(reward.sum()), float(rollout.sum() + np.abs(learner).sum())


def _attended_pairs(lengths: np.ndarray, reused: np.ndarray) -> np.ndarray:
    if why_not_native() is None:
        return native.echo.attended_pairs(lengths, reused)
    return _triangle(lengths) - _triangle(reused.clip(0, lengths))


def _triangle(lengths: np.ndarray) -> np.ndarray:
    """t(t + 1)/2, halving the even factor first so that the product fits."""
    return (lengths + 1) // 2 * (lengths | 1)
