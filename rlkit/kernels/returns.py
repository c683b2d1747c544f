"""Return estimators, over flat rows in which any number of environments are interleaved."""

import numpy as np

from rlkit.kernels.backend import native, why_not_native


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
    bootstrap = np.where(terminated, 0, np.asarray(next_value, np.float64))
    advantage = (reward + gamma * bootstrap - value).tolist()
    for row, later in reversed(list(enumerate(successor.tolist()))):
        if later >= 0:
            advantage[row] += gamma * lam * advantage[later]
    return np.array(advantage, np.float32)
