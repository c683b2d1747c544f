"""Return estimators, over flat rows in which any number of environments are interleaved."""

import numpy as np

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.inputs import KernelError, insist, integers, number

__all__ = ["gae", "vtrace"]


def gae(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    successor: np.ndarray,
    gamma: float,
    lam: float,
) -> np.ndarray:
    """Generalised advantage estimates (Schulman et al. 2016).

        δ_i = r_i + γ (1 − terminated_i) V(s′_i) − V(s_i)
        A_i = δ_i + γ λ A_successor(i)

    `successor[i]` is the later row that continues row i's episode, or −1. So a termination stops
    both the bootstrap and the trace, and a truncation only the trace.
    """
    if why_not_native() is None:
        return native.nn.gae(reward, value, next_value, terminated, successor, gamma, lam)
    successor = _checked(
        successor, reward=reward, value=value, next_value=next_value, terminated=terminated
    )
    bootstrap = np.where(terminated, 0, np.asarray(next_value, np.float64))
    advantage = (reward + gamma * bootstrap - value).tolist()
    for row, later in reversed(list(enumerate(successor.tolist()))):
        if later >= 0:
            advantage[row] += gamma * lam * advantage[later]
    return np.array(advantage, np.float32)


def vtrace(
    reward: np.ndarray,
    value: np.ndarray,
    next_value: np.ndarray,
    terminated: np.ndarray,
    successor: np.ndarray,
    log_ratio: np.ndarray,
    gamma: float,
    lam: float,
    rho_clip: float = 1.0,
    c_clip: float = 1.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Advantages and V-trace targets (Espeholt et al. 2018), over the rows that `gae` takes.

    With ρ_i = exp(log_ratio_i) = π/μ, δ_i as in `gae`, and j = successor(i):

        v_i = V(s_i) + min(rho_clip, ρ_i) δ_i + γ λ min(c_clip, ρ_i) (v_j − V(s_j))
        A_i = δ_i + γ λ (v_j − V(s_j))

    Without a successor the last terms are 0. A_i is not multiplied by ρ_i: the caller does that.
    On-policy, A is `gae` and v is A + V.
    """
    given = {"reward": reward, "value": value, "next_value": next_value, "log_ratio": log_ratio}
    successor = _checked(successor, **given, terminated=terminated)
    reward, value, next_value, log_ratio = (np.asarray(x, np.float32) for x in given.values())
    insist(~np.isnan(log_ratio), "log_ratio", log_ratio, "a number")
    gamma, lam = number("gamma", gamma, 0, 1), number("lam", lam, 0, 1)
    if not (rho_clip > 0 and c_clip >= 0):
        raise KernelError(
            f"rho_clip is {rho_clip} and c_clip {c_clip}, but the first must be above 0 and the "
            "second at least 0."
        )
    if why_not_native() is None:
        steps = reward, value, next_value, terminated, successor
        return native.nn.vtrace(*steps, log_ratio, gamma, lam, rho_clip, c_clip)
    with np.errstate(over="ignore"):
        ratio = np.exp(log_ratio, dtype=np.float64)
    delta = reward + gamma * np.where(terminated, 0, next_value.astype(np.float64)) - value
    advantage, correction = delta.tolist(), (np.minimum(ratio, rho_clip) * delta).tolist()
    trace = np.minimum(ratio, c_clip).tolist()
    for row, following in reversed(list(enumerate(successor.tolist()))):
        if following >= 0:
            ahead = gamma * lam * correction[following]
            advantage[row] += ahead
            correction[row] += trace[row] * ahead
    return np.array(advantage, np.float32), (value + np.array(correction)).astype(np.float32)


def _checked(successor: np.ndarray, **columns: np.ndarray) -> np.ndarray:
    """`successor` as int64, if it names only later rows and every column is as long."""
    successor = integers("successor", successor)
    shapes = {name: np.shape(column) for name, column in columns.items()}
    if successor.ndim != 1 or set(shapes.values()) != {successor.shape}:
        raise KernelError(f"Each array must be (N,), but successor is {successor.shape}: {shapes}.")
    later = (successor > np.arange(len(successor))) & (successor < len(successor))
    insist(later | (successor == -1), "successor", successor, "-1 or a later row")
    return successor
