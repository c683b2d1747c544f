"""How far a plan is from the usual one, and sampling by such scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.inputs import KernelError, count, number, reals, result


class EMAPlanTracker:
    """The moving average of plans: τ̄ ← decay · τ̄ + (1 − decay) · τ. The first plan is copied.

    `mean` is τ̄, in float64 and zero at first. `count` is the number of plans seen.
    """

    def __init__(self, dim: int, decay: float = 0.99) -> None:
        self.dim, self.decay = count("dim", dim, least=1), number("decay", decay, 0, 1)
        self.mean, self.count = np.zeros(self.dim), 0

    def update(self, plans: ArrayLike) -> np.ndarray:
        """Takes one plan (dim,), or several (N, dim) one after another. Returns the new `mean`."""
        rows = _plans(plans, self.dim).reshape(-1, self.dim)
        first = int(self.count == 0 and len(rows) > 0)
        start = rows[0].copy() if first else self.mean
        self.mean = _moving_average(rows[first:], start, self.decay)
        self.count += len(rows)
        return self.mean

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean.copy(), "count": self.count}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        mean = reals("mean", state["mean"])
        if mean.shape != (self.dim,):
            raise KernelError(f"The saved mean has shape {mean.shape}, but dim is {self.dim}.")
        self.mean, self.count = mean.copy(), count("count", state["count"])


def plan_surprise(plans: ArrayLike, mean: ArrayLike, rewards: ArrayLike, alpha: float = 1) -> Any:
    """‖τ − τ̄‖² + α |r|, for `plans` (..., D), `mean` (D,), and one reward or one per plan.

    A single plan gives a Python number.
    """
    alpha, centre = number("alpha", alpha), np.atleast_1d(reals("mean", mean))
    if centre.ndim != 1 or not centre.size:
        raise KernelError(f"mean has shape {centre.shape}, but must be one plan, of shape (D,).")
    rows, reward = _plans(plans, len(centre)), reals("rewards", rewards)
    shape = rows.shape[:-1]
    if reward.shape not in ((), shape):
        raise KernelError(
            f"rewards has shape {reward.shape}, but must be one number or one per plan, {shape}."
        )
    rows, reward = rows.reshape(-1, len(centre)), np.broadcast_to(reward, shape).ravel()
    if why_not_native() is None:
        return result("A surprise", native.echo.surprise(rows, centre, reward, alpha), shape)
    with np.errstate(over="ignore"):
        scores = np.square(rows - centre).sum(1) + alpha * np.abs(reward)
    return result("A surprise", scores, shape)


def priority_sample(
    scores: ArrayLike,
    n: int,
    temperature: float = 1,
    beta: float = 0.4,
    seed: int | np.random.Generator = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws `n` indices with replacement from p = softmax(scores / T), with weights (N p)^−β.

    The weights are not normalised. A call costs O(N + n log N).
    """
    values = np.atleast_1d(reals("scores", scores))
    if values.ndim != 1 or not values.size:
        raise KernelError(f"scores has shape {values.shape}, but must be (N,) with N at least 1.")
    temperature, beta = number("temperature", temperature), number("beta", beta, 0, 1)
    if temperature == 0:
        raise KernelError("temperature is 0, but must be above 0. For the best score, use argmax.")
    source = seed if isinstance(seed, np.random.Generator) else count("seed", seed)
    fractions = np.random.default_rng(source).random(count("n", n))
    if why_not_native() is None:
        return native.echo.softmax_sample(values, fractions, temperature, beta)
    with np.errstate(over="ignore", under="ignore"):
        masses = np.exp((values - values.max()) / temperature)
    running = masses.cumsum()
    indices = running.searchsorted(fractions * running[-1], side="right").astype(np.int64)
    return indices, (len(values) * masses[indices] / running[-1]) ** -beta


def _moving_average(plans: np.ndarray, mean: np.ndarray, decay: float) -> np.ndarray:
    if why_not_native() is None:
        return native.echo.moving_average(plans, mean, decay)
    for plan in plans:
        mean = decay * mean + (1 - decay) * plan
    return mean


def _plans(plans: ArrayLike, dim: int) -> np.ndarray:
    rows = np.atleast_1d(reals("plans", plans))
    if rows.shape[-1] != dim:
        raise KernelError(f"plans has shape {rows.shape}, but its last axis must be {dim} long.")
    return rows
