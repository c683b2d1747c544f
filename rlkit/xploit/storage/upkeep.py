"""What a hot/cold replay does as the learner's updates go by: ageing rows, and sweeping scores."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

_SWEEP_BATCHES = 4  # how many batches' worth of rows one step of the sweep takes


class Ages:
    """Finds the rows that were stored at least `limit` updates ago."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._marks: deque[tuple[int, int]] = deque()  # an update count, and the rows stored by it
        self._aged = 0

    def note(self, updates: int, added: int) -> None:
        if self._marks and self._marks[-1][0] == updates:
            self._marks.pop()
        self._marks.append((updates, added))

    def aged(self, updates: int) -> int:
        """The first row that is younger than the limit."""
        while self._marks and updates - self._marks[0][0] >= self._limit:
            self._aged = self._marks.popleft()[1]
        return self._aged

    def state_dict(self) -> dict[str, Any]:
        return {"marks": np.array(self._marks, np.int64).reshape(-1, 2), "aged": self._aged}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._marks = deque((int(updates), int(added)) for updates, added in state["marks"])
        self._aged = int(state["aged"])


class Sweep:
    """Goes over all rows again and again, taking `rate` of them for each that is learned from.

    It takes a few batches' worth at a time, to spread the fixed cost of a forward pass. It goes
    from the newest row to the oldest, so that a pass ends however fast rows arrive.
    """

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._credit = 0.0
        self._stop = 0  # the rows from here on have been taken in this pass

    def due(self, learned: int, oldest: int, added: int) -> np.ndarray | None:
        """The rows to rescore now, if any, after an update on `learned` rows."""
        self._credit += self._rate * learned
        if self._credit < _SWEEP_BATCHES * learned:
            return None
        count = min(int(self._credit), (_SWEEP_BATCHES + 1) * learned)
        self._credit -= count
        stop = self._stop if oldest < self._stop <= added else added
        self._stop = max(stop - count, oldest)
        return np.arange(self._stop, stop)

    def state_dict(self) -> dict[str, Any]:
        return {"credit": self._credit, "stop": self._stop}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._credit, self._stop = float(state["credit"]), int(state["stop"])
