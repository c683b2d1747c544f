"""The references for scoring rows by surprise, and for drawing from two tiers."""

import math

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay.arguments import as_fractions
from rlkit.kernels.replay.sum_tree import SumTree

Moments = tuple[int, float, float]  # count, mean, variance


def surprise(
    plans: np.ndarray, rewards: np.ndarray, alpha: float, mean: np.ndarray, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """‖τ − τ̄‖² + α|r| for each row, and τ̄ moved by `rate` towards the rows' mean."""
    if not len(rewards) or plans.shape != (len(rewards), len(mean)):
        raise StorageError(f"Plans of shape {plans.shape} do not fit the rewards and the mean.")
    gaps = plans - mean
    scores = np.einsum("ij,ij->i", gaps, gaps) + alpha * np.abs(rewards, dtype=np.float64)
    return scores, mean + rate / len(gaps) * np.einsum("ij->j", gaps)


def standardise(
    scores: np.ndarray, moments: Moments, horizon: int, clip: float, temperature: float
) -> tuple[np.ndarray, Moments]:
    """exp(z / temperature) for each standardised, clipped score z; and the moments that it used.

    Unless `horizon` is 0, the moments first take in `scores`, beside at most that many before.
    """
    if not len(scores):
        raise StorageError("There are no rows to score.")
    if not (np.abs(scores) <= np.finfo(np.float32).max).all():
        raise StorageError("Scores must be finite as float32.")
    count, mean, variance = moments
    if horizon > 0:
        rows, count, before = len(scores), min(count, horizon) + len(scores), mean
        rate = rows / count
        mean += rate * (float(scores.cumsum()[-1]) / rows - mean)
        squares = float(np.square(scores - mean).cumsum()[-1])
        variance = (1 - rate) * (variance + (before - mean) ** 2) + rate * squares / rows
    # Scores that differ only by rounding must not be spread over the whole range.
    deviation = max(math.sqrt(variance), 1e-6 * abs(mean), 1e-30)
    z = np.clip((scores - mean) / deviation, -clip, clip)
    return np.exp(z / temperature), (count, mean, variance)


def mix(
    hot: SumTree,
    fractions: np.ndarray,
    floor: float,
    share: float,
    beta: float,
    serials: np.ndarray,
    probabilities: np.ndarray,
    at: int,
    oldest: int,
    least: float,
    kept: float,
) -> tuple[np.ndarray, np.ndarray, int, int] | None:
    """A fraction below `share` takes the next cold draw, and any other draws from `hot`.

    The cold draws are `serials[at:]`, made earlier with `probabilities`, when no row's was under
    `least`. Rows before `oldest` have been dropped since and are passed over, which leaves the
    others `kept` of the probability.

    Returns the rows, their weights (min P / P)^β, how many are cold, and the new `at`; or None if
    there are too few cold draws.
    """
    fractions = as_fractions(fractions)
    if not 0 <= share <= 1:
        raise StorageError("The share must be from 0 to 1.")
    if len(serials) != len(probabilities):
        raise StorageError("Each cold row needs a probability.")
    cold = (fractions < share) | (share == 1)
    taken = at + np.flatnonzero(serials[at:] >= oldest)[: cold.sum()]
    if len(taken) < cold.sum():
        return None
    rows, p = np.empty(len(cold), np.int64), np.empty(len(cold))
    rows[cold], p[cold] = serials[taken], share / kept * probabilities[taken]
    least = share / kept * least if share else math.inf
    if share < 1:
        rows[~cold], within = hot.draw((fractions[~cold] - share) / (1 - share), floor)
        p[~cold] = (1 - share) * within
        rarest = (1 - floor) * hot.least() / hot.total() + floor / len(hot)
        least = min(least, (1 - share) * rarest)
    weights = ((least / p) ** beta).astype(np.float32)
    return rows, weights, len(taken), int(taken[-1]) + 1 if len(taken) else at
