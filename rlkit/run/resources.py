"""Where a run's time goes, and how much memory it holds."""

import math
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

import psutil

#: The keys of a row that measure the machine, and so differ between two runs that are the same.
MEASURED = frozenset(
    {"seconds", "steps_per_second", "env_share", "act_share", "learn_share", "memory_mb", "etps"}
)


_QUICK = 500e-6  # the mean seconds of a step below which timing each one would cost 1%
_STRIDE = 61  # a prime, to keep out of time with rollouts and episodes


class Moment(NamedTuple):
    """The step count and the time, with the seconds that each kind of work has taken so far."""

    steps: int
    time: float
    collecting: float  # acting, and stepping the envs or waiting for them
    acting: float
    learning: float

    def since(self, earlier: "Moment") -> dict[str, float]:
        """The speed, and the fractions of the time. What they leave is evaluation, saving, etc."""
        seconds = max(self.time - earlier.time, 1e-9)
        collecting, acting = self.collecting - earlier.collecting, self.acting - earlier.acting
        return {
            "steps_per_second": (self.steps - earlier.steps) / seconds,
            "env_share": (collecting - acting) / seconds,
            "act_share": acting / seconds,
            "learn_share": (self.learning - earlier.learning) / seconds,
        }


class TimeSplit:
    """The seconds spent so far on each kind of work.

    Slow steps are all timed. Of quick ones, one in `_STRIDE` is, and stands for those after it.
    """

    def __init__(self) -> None:
        self.collecting = self.acting = self.learning = 0.0  # collecting includes acting
        self._steps = 0
        self._collect = self._act = self._store = 0.0  # in the latest timed step

    def timing(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, with its time counted as acting."""

        def timed(*args: Any) -> Any:
            began = perf_counter()
            result = function(*args)
            self.acting += perf_counter() - began
            return result

        return timed

    def add_step(self, collecting: float, acting: float, learning: float, updated: bool) -> None:
        """A timed step, whose `acting` has been counted by `timing`."""
        self._steps += 1
        self.collecting += collecting
        self.learning += learning
        self._collect, self._act = collecting, acting
        if not updated:
            self._store = learning

    def add_stretch(self, steps: int, seconds: float, updated: bool) -> None:
        """Steps timed as a whole. What is more than usual is their updates', or else the envs'."""
        usual = min(steps * (self._collect if updated else self._store), seconds)
        collecting = usual if updated else seconds - usual
        self._steps += steps
        self.collecting += collecting
        self.acting += min(steps * self._act, collecting)
        self.learning += seconds - collecting

    def untimed_steps(self) -> int:
        """How many steps may go by before the next is timed."""
        is_quick = self._steps >= _STRIDE and self.collecting + self.learning < _QUICK * self._steps
        return _STRIDE - 1 if is_quick else 0


class MemoryGauge:
    """Reads the resident memory of this process and its workers."""

    def __init__(self) -> None:
        self._own = psutil.Process()
        self._workers: dict[int, psutil.Process] = {}
        self._reading, self._read_at = 0.0, -math.inf

    def megabytes(self, workers: list[int], now: float) -> float:
        """Up to a second old, as rows may come every few milliseconds and a reading is slow."""
        if now - self._read_at >= 1 or workers != list(self._workers):
            self._reading, self._read_at = self._read(workers), now
        return self._reading

    def _read(self, workers: list[int]) -> float:
        """Pages that the processes share, such as libraries, count once for each."""
        total, known, self._workers = self._own.memory_info().rss, self._workers, {}
        for pid in workers:
            with suppress(psutil.Error):  # it has just died, which the collector reports
                self._workers[pid] = process = known.get(pid) or psutil.Process(pid)
                total += process.memory_info().rss
        return total / 1e6
