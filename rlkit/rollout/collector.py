"""The collector that steps all environments together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import BackboneError
from rlkit.common.internal import internal
from rlkit.common.options import Natural, Positive, check_value
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.backlog import split, top_up
from rlkit.rollout.base import BaseCollector, warn
from rlkit.rollout.pool import check_workers
from rlkit.rollout.pooled import PoolStepper
from rlkit.rollout.reader import Reader
from rlkit.rollout.serial import SerialStepper
from rlkit.rollout.stepper import Stepper
from rlkit.rollout.vector import VectorStepper
from rlkit.rollout.workers import WorkerStepper

#: (obs, mask, first) to (action, extras). It must return new arrays each time. The asynchronous
#: collector passes a fourth argument, the number of each row's env.
Explore = Callable[..., tuple[Leaves, dict[str, np.ndarray]]]


class Collector(BaseCollector[Stepper]):
    """Steps a source's envs together, and yields real transitions whatever their autoreset mode.

    Nothing starts until the first `collect`. After an error or `close`, the next one starts new
    episodes. `timeout` is the seconds that a worker may take over one step.
    """

    def __init__(
        self, source: EnvSource, *, seed: int, num_workers: int = 0, timeout: float = 60.0
    ) -> None:
        super().__init__(source, seed)
        self.num_workers: int = check_value("num_workers", num_workers, Natural)
        self.timeout: float = check_value("timeout", timeout, Positive)
        self._left_at: list[int] | None = None  # the envs' progress, while they are not in use
        if self.num_workers:
            check_workers(source, self.num_workers)

    def collect(self, explore: Explore) -> Transitions:
        """Exactly `num_envs` real transitions, with the actions that `explore` chooses."""
        if self._waiting is not None and len(self._waiting) >= self.num_envs:
            rows, self._waiting = split(self._waiting, self.num_envs)  # an inherited backlog
            self._report_ended(rows)
            return rows
        if self._ended and self._waiting is not None:  # the rest of it goes out with this step
            self._report_ended(self._waiting)
        stepper = self._running or self._start()
        self._running = None  # stays so if the step is cut short
        while True:
            try:
                action, extras = explore(stepper.obs, stepper.mask, stepper.first)
            except BackboneError:  # no env has moved, so their episodes can go on
                self._running = stepper
                raise
            rows = stepper.step(action, extras, self.episodes)
            if self._waiting is None and len(rows.reward) == self.num_envs:
                break
            ready, self._waiting = top_up(self._waiting, rows, self.num_envs)
            if ready is not None:
                rows = ready
                break
        self._running = stepper
        return rows

    @internal
    @contextmanager
    def in_use(self) -> Iterator[None]:
        """A stretch of collecting. Envs that were played since the last one start new episodes."""
        self._notice_play()
        self._left_at = None
        try:
            yield
        finally:
            self._left_at = self._running.progress() if self._running else None

    def _notice_play(self) -> None:
        stepper = self._running
        if stepper and self._left_at is not None and stepper.progress() != self._left_at:
            stepper.forget()
            self._running = None
            warn(
                f"{self.source.name} was reset or stepped outside training, so training goes on "
                "with new episodes. To try the policy, use agent.eval or a second env."
            )

    def _start(self) -> Stepper:
        self._left_at = None
        return super()._start()

    def _save_envs(self) -> list[Any] | None:
        if self._running and self._running.saves_live_state():
            self._notice_play()
        return super()._save_envs()

    def _open(self) -> Stepper:
        source = self.source
        if self.num_workers:
            return WorkerStepper(source, self.num_workers, self.timeout)
        reader = Reader(source.observation_space, source.action_space)
        if source.vector is not None:
            return VectorStepper(source.vector, reader, replayable=source.replayable)
        if source.make_pool is not None:
            source.close()  # the probe is of no use here
            return PoolStepper(source.make_pool, self.num_envs, reader)
        return SerialStepper(source.take(), reader, owned=source.maker is not None)
