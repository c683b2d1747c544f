"""Reward per unit of attention bandwidth."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import ConfigError
from rlkit.kernels import attention_bandwidth_cost, bandwidth_efficiency, effective_bandwidth_cost
from rlkit.kernels.inputs import reals

_BATCH = 2048  # single steps that are costed in one call of the kernels
_LONG = 2**31  # lengths from here on go to the kernels at once, which may refuse them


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
        self._pending: list[tuple[int, int]] = []

    def record_rollout_step(self, reward: Any, seq_len: Any, reuse_len: Any = 0) -> None:
        """One step over `seq_len` positions, `reuse_len` of them cached, or arrays of steps."""
        plain = type(reward) is float and math.isfinite(reward)
        if plain and type(seq_len) is type(reuse_len) is int and 0 <= reuse_len <= seq_len < _LONG:
            self._reward += reward
            self._pending.append((seq_len, reuse_len))
            if len(self._pending) >= _BATCH:
                self._flush()
            return
        shape = np.shape(reward)
        if np.shape(seq_len) != shape or np.shape(reuse_len) not in (shape, ()):
            raise ConfigError(
                f"reward has shape {shape}, seq_len {np.shape(seq_len)} and reuse_len "
                f"{np.shape(reuse_len)}. Give one of each for every step."
            )
        earned = float(reals("reward", reward).sum())
        self._add_cost(seq_len, reuse_len)
        self._reward += earned

    def record_learner_update(self, weighted_pg_loss: float) -> None:
        """One update, which costs the size of its importance-weighted policy loss."""
        loss = float(weighted_pg_loss)
        if not math.isfinite(loss):
            raise ConfigError(f"weighted_pg_loss is {loss}, but must be finite.")
        self._learner += abs(loss)

    def snapshot(self) -> Efficiency:
        self._flush()
        eta = float(bandwidth_efficiency(self._reward, self._rollout, self._learner))
        return Efficiency(eta, self._saved, self._reward, self._rollout, self._learner)

    def state_dict(self) -> dict[str, Any]:
        self._flush()
        return {"totals": [self._reward, self._rollout, self._saved, self._learner]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._reward, self._rollout, self._saved, self._learner = map(float, state["totals"])
        self._pending = []

    def _flush(self) -> None:
        if self._pending:
            self._add_cost(*np.array(self._pending).T)
            self._pending = []

    def _add_cost(self, seq_len: ArrayLike, reuse_len: ArrayLike) -> None:
        cost = float(np.sum(effective_bandwidth_cost(seq_len, reuse_len), dtype=np.float64))
        self._saved += float(np.sum(attention_bandwidth_cost(seq_len), dtype=np.float64)) - cost
        self._rollout += cost
