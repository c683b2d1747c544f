"""What the collectors share whose envs go on stepping while the agent learns."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import BackboneError, CheckpointError, ClusterError, EnvError, RlkitError
from rlkit.common.internal import internal
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.base import BaseCollector, Group, warn
from rlkit.rollout.collector import Explore

#: (obs, mask, first, env) to the value of each row.
Critic = Callable[[Leaves, np.ndarray | None, np.ndarray, np.ndarray], np.ndarray]


class StreamingCollector(BaseCollector[Group]):
    """Finished steps wait in a backlog, of which `collect` hands over the oldest.

    No step starts while `backlog_limit` rows are waiting or in flight, and fewer than twice that
    many are handed over between the choice of an action and its own row.
    """

    def __init__(self, source: EnvSource, seed: int) -> None:
        super().__init__(source, seed)
        self.backlog_limit = 32 * self.num_envs  # there is always room for one batch
        self.worth: Critic | None = None
        #: The steps that the policy attends over, for η_bw. None is the whole episode.
        self.window: int | None = 1
        self._paused = True
        self._failure: RlkitError | None = None

    @property
    @abstractmethod
    def backlog(self) -> int:
        """The rows that are finished but not handed over."""

    def collect(self, explore: Explore) -> Transitions:
        """The oldest `num_envs` transitions, from any envs. `explore` also gets their numbers."""
        self._raise_failure()
        try:
            if self._paused or self._running is None:
                self._resume()
            self._turn(explore, wait=False)
            while self.backlog < self.num_envs:
                self._turn(explore, wait=True)
        except BackboneError:  # the envs are sound, so their episodes can go on
            self.pause()
            raise
        except BaseException:
            self._halt()
            raise
        rows = self._hand_over()
        self._report_ended(rows)
        return rows

    def pump(self, explore: Explore) -> None:
        """Keeps the envs busy, without blocking. An env's error waits for the next `collect`."""
        if self._running is None or self._paused:
            return
        try:
            self._turn(explore, wait=False)
        except BackboneError as error:
            self._settle()
            self._leave()
            self._failure = error
        except BaseException as error:
            self._defer(error)

    def pause(self) -> None:
        """Awaits the steps in flight and leaves the scheduler, so that no wait is counted."""
        self._settle()
        self._leave()
        self._raise_failure()

    @internal
    def suspend(self) -> None:
        """Stops the workers. The next `collect` takes up their episodes where the envs allow."""
        try:
            with suppress(CheckpointError):  # an env that cannot be saved starts anew
                self._saved = self.state_dict()["envs"]
        finally:
            self.close()

    def state_dict(self) -> dict[str, Any]:
        """As the Collector's, once the steps in flight have joined the backlog."""
        sound = self._running is not None
        self._settle()
        if sound and self._running is None:
            warn(f"{self._failure} The state is saved without the episodes under way.")
        self._join_backlog()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._join_backlog()  # into `_waiting`, which the state replaces
        super().load_state_dict(state)
        self._halt()
        self._failure = None

    def close(self) -> None:
        self._halt()
        super().close()

    @abstractmethod
    def _resume(self) -> None:
        """Starts the envs if they are not running, and ends a pause."""

    @abstractmethod
    def _turn(self, explore: Explore, wait: bool) -> None:
        """Gathers finished steps, and starts those that there is room for."""

    @abstractmethod
    def _await_flight(self, group: Group) -> None:
        """Gathers every step in flight, and starts none."""

    @abstractmethod
    def _hand_over(self) -> Transitions:
        """Takes the oldest `num_envs` rows from the backlog."""

    @abstractmethod
    def _join_backlog(self) -> None:
        """Moves the whole backlog into `_waiting`."""

    def _leave(self) -> None:
        self._paused = True

    def _settle(self) -> None:
        if self._running is None or self._paused:
            return
        try:
            self._await_flight(self._running)
        except BaseException as error:
            self._defer(error)

    def _halt(self) -> None:
        """Stops the workers and gives up the steps in flight. The backlog stays."""
        self._running = None
        self._leave()
        if self._group is not None:
            self._group.close()

    def _defer(self, error: BaseException) -> None:
        """Halts, and keeps an env's error from breaking into an update or a save."""
        self._halt()
        if not isinstance(error, EnvError | ClusterError):
            raise error
        self._failure = error

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
