"""Reward per unit of attention bandwidth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import ConfigError
from rlkit.kernels import attention_bandwidth_cost, bandwidth_efficiency, effective_bandwidth_cost


@dataclass(frozen=True)
class Efficiency:
    """η_bw = total_reward / (rollout_cost + learner_cost), or 0 before anything has cost."""

    eta_bw: float
    total_bandwidth_saved: float  # Σ b(t′), which reuse made unnecessary
    total_reward: float
    rollout_cost: float  # Σ b(t) − b(t′)
    learner_cost: float  # Σ abs(w·ℓ_PG)


class BandwidthEfficiencyTracker:
    """Adds up what rollouts earn and cost. Attending over t positions costs b(t) = t(t+1)/2."""

    def __init__(self) -> None:
        self._reward = self._rollout = self._saved = self._learner = 0.0

    def record_rollout_step(
        self, reward: ArrayLike, seq_len: ArrayLike, reuse_len: ArrayLike = 0
    ) -> None:
        """One step over `seq_len` positions, `reuse_len` of them cached, or arrays of steps."""
        shape = np.shape(reward)
        if np.shape(seq_len) != shape or np.shape(reuse_len) not in (shape, ()):
            raise ConfigError(
                f"reward has shape {shape}, seq_len {np.shape(seq_len)} and reuse_len "
                f"{np.shape(reuse_len)}. Give one of each for every step."
            )
        earned = _finite("reward", _total(reward))
        cost = _total(effective_bandwidth_cost(seq_len, reuse_len))
        self._saved += _total(attention_bandwidth_cost(seq_len)) - cost
        self._reward += earned
        self._rollout += cost

    def record_learner_update(self, weighted_pg_loss: float) -> None:
        """One update, which costs the size of its importance-weighted policy loss."""
        self._learner += abs(_finite("weighted_pg_loss", float(weighted_pg_loss)))

    def snapshot(self) -> Efficiency:
        eta = float(bandwidth_efficiency(self._reward, self._rollout, self._learner))
        return Efficiency(eta, self._saved, self._reward, self._rollout, self._learner)

    def state_dict(self) -> dict[str, Any]:
        return {"totals": [self._reward, self._rollout, self._saved, self._learner]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reward, self._rollout, self._saved, self._learner = map(float, state["totals"])


def _total(values: Any) -> float:
    return float(sum(np.ravel(values).tolist()))  # for a few values, quicker than np.sum


def _finite(name: str, value: float) -> float:
    if not math.isfinite(value):
        raise ConfigError(f"{name} is {value}, which would spoil every later total. Leave it out.")
    return value
