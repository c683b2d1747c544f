"""The collector that lets every environment run at its own pace."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rlkit.common.errors import EnvError
from rlkit.common.internal import internal
from rlkit.common.options import Natural, check_value
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.backlog import join, split
from rlkit.rollout.base import warn
from rlkit.rollout.collector import Explore
from rlkit.rollout.lanes import Lane, Lanes
from rlkit.rollout.pool import check_schedulable
from rlkit.rollout.reader import Reader
from rlkit.rollout.records import Packing, Record
from rlkit.rollout.streaming import StreamingCollector

if TYPE_CHECKING:
    from rlkit.xploit.scheduler import Scheduler


class AsyncCollector(StreamingCollector[Lanes]):
    """Steps envs in workers, by default one each, and acts for whichever are ready.

    No step starts while one in flight has been overtaken by `backlog_limit` others.
    """

    def __init__(
        self, source: EnvSource, scheduler: "Scheduler", *, seed: int, num_workers: int = 0
    ) -> None:
        super().__init__(source, seed)
        check_schedulable(source, check_value("num_workers", num_workers, Natural))
        self.num_workers: int = int(num_workers) or self.num_envs
        self.scheduler = scheduler  # may be replaced after `pause`
        self._packing = Packing(Reader(source.observation_space, source.action_space))
        self._records: list[Record] = []  # the backlog is `_waiting`, and then these
        self._flight: dict[int, tuple[int, Any, int]] = {}  # env: its serial number, extras and row
        self._sent = 0
        self._extras: Mapping[str, np.ndarray] = {}  # the latest that `explore` gave
        self._queue = list(range(self.num_envs))  # the order in which envs go on after a pause

    @property
    def backlog(self) -> int:
        return len(self._records) + (0 if self._waiting is None else len(self._waiting.reward))

    @internal
    def drain(self) -> list[Transitions]:
        """After `pause`, hands over the whole backlog, however many rows that is."""
        self._join_backlog()
        rows, self._waiting = self._waiting, None
        self.episodes += self._ended
        self._ended.clear()
        return [] if rows is None else [rows]

    def _open(self) -> Lanes:
        return Lanes(self.source, self.num_workers, self.scheduler.timeout)

    def _resume(self) -> None:
        self._leave()
        lanes = self._running or self._start()
        lanes.set_timeout(self.scheduler.timeout)
        self._paused, now = False, time.monotonic()
        for env in self._queue:
            self.scheduler.submit(env, now)

    def _turn(self, explore: Explore, wait: bool) -> None:
        lanes = self._running
        assert lanes is not None
        self._gather(lanes, wait)
        if self.scheduler.waiting:
            self._dispatch(lanes, explore)

    def _room(self) -> int:
        limit, flight = max(self.backlog_limit, self.num_envs), self._flight
        overtaken = self._sent - next(iter(flight.values()))[0] - 1 if flight else 0
        return limit - max(self.backlog + len(flight), overtaken)

    def _dispatch(self, lanes: Lanes, explore: Explore) -> None:
        envs = self.scheduler.admit(time.monotonic(), self._room(), self.worth and self._appraise)
        if not envs:
            return
        index = np.array(envs, np.int64)
        action, self._extras = explore(*lanes.look(index), index)
        for row, env in enumerate(envs):
            self._flight[env] = self._sent + row, self._extras, row
        self._sent += len(envs)
        lanes.send(envs, index, action)

    def _appraise(self, envs: list[int]) -> np.ndarray:
        assert self._running is not None
        assert self.worth is not None
        index = np.array(envs, np.int64)
        return self.worth(*self._running.look(index), index)

    def _gather(self, lanes: Lanes, wait: bool) -> None:
        done = lanes.receive(wait)
        scheduler, window, now = self.scheduler, self.window, time.monotonic()
        for env, seconds, reward, length, episode in done:
            _, extras, row = self._flight.pop(env)
            self._records.append((lanes.record(env), extras, row))
            if episode is not None:
                self._ended.append(episode)
            seen = length if window is None or length < window else window
            scheduler.tracker.record_rollout_step(reward, seen, seen - 1)
            scheduler.finish(env, seconds)
            scheduler.submit(env, now)
        while lanes.revived:
            scheduler.submit(lanes.revived.pop(), now)
        while lanes.lost:
            self._restart(lanes, *lanes.lost.pop())

    def _restart(self, lanes: Lanes, lane: Lane, fate: str) -> None:
        scheduler = self.scheduler
        scheduler.withdraw(lane.envs)
        for env in lane.envs:
            self._flight.pop(env, None)
        if not scheduler.allow_restart(lane.envs[0]):
            raise EnvError(
                f"{fate}, and has used its {scheduler.max_restarts} restarts. Raise the "
                "scheduler's timeout or max_restarts, or debug the env with scheduler=None."
            )
        warn(f"{fate}. It is restarted with new episodes.")
        lanes.restart(lane, derive_seed(self._seed, "envs", self._starts))
        self._starts += 1

    def _hand_over(self) -> Transitions:
        count, waiting = self.num_envs, self._waiting
        if waiting is None:
            rows = self._unpack(count)
        elif len(waiting) < count:
            rows, self._waiting = join(waiting, self._unpack(count - len(waiting))), None
        else:
            rows, self._waiting = split(waiting, count)
        return rows

    def _unpack(self, count: int) -> Transitions:
        rows = self._packing.unpack(self._records[:count], bool(self.masked), self._extras)
        del self._records[:count]
        return rows

    def _join_backlog(self) -> None:
        if self._records:
            self._waiting = join(self._waiting, self._unpack(len(self._records)))

    def _await_flight(self, lanes: Lanes) -> None:
        """And every restart."""
        self._gather(lanes, wait=False)
        while lanes.busy:
            self._gather(lanes, wait=True)

    def _leave(self) -> None:
        if not self._paused:
            self._queue = list(dict.fromkeys([*self.scheduler.waiting, *self._queue]))
            self.scheduler.withdraw(self._queue)
            self._paused = True

    def _halt(self) -> None:
        self._flight.clear()
        super()._halt()
