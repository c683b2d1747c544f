"""Running mean and variance."""

from collections.abc import Mapping
from typing import Any

import numpy as np

__all__ = ["RunningMoments"]


class RunningMoments:
    """The mean and variance of all rows seen, merged batch by batch in float64."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count = 0
        self.mean = np.zeros(shape)
        self.var = np.ones(shape)

    def update(self, rows: np.ndarray) -> None:
        rows = np.asarray(rows, np.float64)
        if not len(rows):
            return
        mean, var = (rows[0], 0.0) if len(rows) == 1 else (rows.mean(0), rows.var(0))
        self.count += len(rows)
        share, shift = len(rows) / self.count, mean - self.mean
        self.mean = self.mean + share * shift
        self.var = (1 - share) * (self.var + share * shift * shift) + share * var

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean": np.array(self.mean), "var": np.array(self.var)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.count = int(state["count"])
        self.mean, self.var = (np.reshape(state[k], self.mean.shape) for k in ("mean", "var"))
