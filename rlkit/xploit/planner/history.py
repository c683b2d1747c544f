"""Observations with what came before them, which is what an agent with a planner learns from."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from rlkit.common.codec import Tree
from rlkit.common.internal import internal


@dataclass(slots=True)
class History:
    """Runs of consecutive steps laid end to end, N rows in all. No run crosses a reset.

    It stands in for a batch of observations: `actor.features` gives a row for each of `wanted`.
    """

    obs: Tree
    previous: Tensor  # (N, A): the action before each row as a planner sees it, or zeros
    lengths: np.ndarray  # (runs,)
    memory: dict[str, Tensor] | None = None  # the planner's before each run; None is all zeros
    wanted: np.ndarray | None = None  # ascending row numbers; None is all of them
    # What followed each wanted row, for a planner's own loss. None where nothing is learned.
    action: Tensor | None = None
    reward: Tensor | None = None
    weight: Tensor | None = None  # importance weights; None is all ones

    @internal
    def with_obs(self, obs: Tree) -> "History":
        return replace(self, obs=obs)

    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the number of its run and its position in it."""
        run = np.repeat(np.arange(len(self.lengths)), self.lengths)
        return run, np.arange(len(run)) - starts_of(self.lengths)[run]


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where each run starts, if they are laid end to end."""
    return np.cumsum(lengths) - lengths


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, joined."""
    return np.repeat(starts - starts_of(lengths), lengths) + np.arange(lengths.sum())
