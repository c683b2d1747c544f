"""Where a run's time goes, and how much memory it holds."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil

#: The keys of a row that measure the machine, and so differ between two runs that are the same.
MEASURED = frozenset(
    {"seconds", "steps_per_second", "env_share", "act_share", "learn_share", "memory_mb", "etps"}
)


class Moment(NamedTuple):
    """The step count and the time, with the seconds that each kind of work has taken so far."""

    steps: int
    time: float
    collecting: float  # acting, and stepping the envs or waiting for them
    acting: float
    learning: float

    def since(self, earlier: "Moment") -> dict[str, float]:
        """The speed, and the fractions of the time. What they leave is evaluation, saving, etc."""
        seconds, acting = max(self.time - earlier.time, 1e-9), self.acting - earlier.acting
        return {
            "steps_per_second": (self.steps - earlier.steps) / seconds,
            "env_share": (self.collecting - earlier.collecting - acting) / seconds,
            "act_share": acting / seconds,
            "learn_share": (self.learning - earlier.learning) / seconds,
        }


class MemoryGauge:
    """Reads the resident memory of this process and its workers."""

    def __init__(self) -> None:
        self._own = psutil.Process()
        self._workers: dict[int, psutil.Process] = {}

    def megabytes(self, workers: Iterable[int]) -> float:
        """Pages that the processes share, such as libraries, count once for each."""
        total, known, self._workers = self._own.memory_info().rss, self._workers, {}
        for pid in workers:
            with suppress(psutil.Error):  # it has just died, which the collector reports
                self._workers[pid] = process = known.get(pid) or psutil.Process(pid)
                total += process.memory_info().rss
        return total / 1e6
