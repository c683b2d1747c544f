"""What an agent asks of the module that keeps its experience."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves
from rlkit.common.module import Module
from rlkit.common.transitions import Transitions

#: Gives the plans τ, (B, width), of the rows that an index names. None names those just learned.
PlanFinder = Callable[[np.ndarray | None], Tensor | np.ndarray]


@dataclass(slots=True)
class Runs:
    """Parts of episodes, end to end. Run i has `before[i] + 1 + after[i]` rows, in time order."""

    rows: Transitions
    before: np.ndarray  # (B,) int64: the steps found before each row that was asked for
    after: np.ndarray  # (B,) int64: the steps found after it
    index: np.ndarray  # int64: the replay's name for each of `rows`


class Storage(Module):
    """Keeps transitions for a learner."""

    kind = "storage"

    def store(self, transitions: Transitions) -> None:
        """Takes checked rows from a collector, or from the storage that this one replaces."""
        raise NotImplementedError

    def contents(self) -> Iterator[Transitions]:
        """Everything held, oldest first, in pieces of bounded size."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return True  # a slot is filled even when its storage is empty


class Replay(Storage):
    """A storage that agents sample from. It keeps the extras that its context names.

    An index is a vector of int64 serial numbers, none of which is ever used for another row.
    """

    #: Whether `sample` changes its rows' observations, which `runs` gives as they were stored.
    relabels: ClassVar[bool] = False
    capacity: int = sys.maxsize  # the most rows that it keeps, once it is built

    def sample(self, batch_size: int) -> Batch:
        """Draws rows with replacement, as tensors on the agent's device."""
        raise NotImplementedError

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The index and float32 importance weights of `count` rows, drawn as `sample` does."""
        raise NotImplementedError

    def newest(self, count: int) -> np.ndarray:
        """The index of the last `count` rows stored, or of all if it holds fewer, in order."""
        raise NotImplementedError

    def runs(self, index: np.ndarray, before: int, after: int) -> Runs:
        """Each row, amid up to `before` earlier and `after` later steps of its episode.

        The rows are raw one-step transitions. A run stops at a reset and at the replay's ends.
        """
        raise NotImplementedError

    def observations(self, index: np.ndarray) -> Leaves:
        """The raw observations of the rows."""
        raise NotImplementedError

    def as_sampled(self, rows: Transitions) -> Leaves:
        """The observations that `sample` may make of new rows, for a normaliser to count."""
        return rows.obs

    def rescore(self, index: np.ndarray, error: Tensor | np.ndarray, plans: PlanFinder) -> None:
        """Called after an update on the rows of `index`, with each one's absolute TD error.

        `plans(None)` gives those rows' plans τ, which are the encoder's features where there is
        no planner. `plans(other)` computes the plans of any rows held, and may read this replay.
        """
