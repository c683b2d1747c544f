"""Reward normalisation."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.moments import RunningMoments
from rlkit.common.transitions import Transitions


class RewardScale:
    """Tracks the spread of the discounted return, which rewards are divided by when learning.

    Stored rewards stay raw, so old experience is always read on today's scale.
    """

    def __init__(self, num_envs: int, gamma: float) -> None:
        self.gamma = gamma
        self.moments = RunningMoments()
        self._returns = [0.0] * num_envs

    @property
    def spread(self) -> float:
        """The standard deviation, floored by a tenth of the mean for returns that barely vary."""
        spread = max(math.sqrt(self.moments.var), abs(float(self.moments.mean)) / 10)
        return spread if spread > 1e-12 else 1.0

    def observe(self, rows: Transitions) -> None:
        self.track(rows.env, rows.reward, rows.first)

    def track(self, envs: np.ndarray, rewards: np.ndarray, starts: np.ndarray) -> None:
        """Adds rewards in time order, each with its env's number and whether it is a first one."""
        returns, seen = self._returns, []
        columns = envs.tolist(), rewards.tolist(), starts.tolist()
        for env, reward, first in zip(*columns, strict=True):
            returns[env] = reward if first else self.gamma * returns[env] + reward
            seen.append(returns[env])
        self.moments.update(np.array(seen))

    def state_dict(self) -> dict[str, Any]:
        return {"moments": self.moments.state_dict(), "returns": list(self._returns)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.moments.load_state_dict(state["moments"])
        self._returns = [float(value) for value in state["returns"]]
