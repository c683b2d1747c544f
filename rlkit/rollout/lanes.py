"""Worker processes whose envs each step on their own."""

import math
import pickle
import select
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import EnvError, RlkitError
from rlkit.env import EnvSource
from rlkit.rollout.pool import SLOW_WORK, WorkerPool
from rlkit.rollout.processes import LONGEST_POLL, Worker
from rlkit.rollout.reader import mask_comes_and_goes
from rlkit.rollout.stepper import Resumed
from rlkit.rollout.worker import Done


@dataclass(slots=True, eq=False)
class Lane:
    """A worker and what it owes. It has one order at a time, so that sending never blocks."""

    index: int
    worker: Worker
    envs: range
    queued: list[int] = field(default_factory=list)  # envs for the next order
    owed: int = 0  # steps of this order that are not answered
    due: float = math.inf  # when the next answer is late
    stage: str | None = None  # during a restart, the order that it is on
    seed: int = 0


class Lanes(WorkerPool):
    """Sends actions to some envs, and receives steps as they finish."""

    apart = True

    def __init__(self, source: EnvSource, num_workers: int, timeout: float) -> None:
        super().__init__(source, num_workers, timeout)
        #: For the caller to read and clear: workers that hung or died, with what happened...
        self.lost: list[tuple[Lane, str]] = []
        #: ...and envs that have started new episodes since.
        self.revived: list[int] = []
        self._lanes: dict[int, Lane] = {}  # by descriptor
        self._lane_of: list[Lane] = []  # by env
        self._check_at = 0.0  # no answer is late before this

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        self.close()  # any that remain may owe answers
        resumed = super().start(seed, saved)
        self._poller = select.poll()
        for index, worker in enumerate(self._workers):
            lane = Lane(index, worker, range(self._count)[worker.rows])
            self._lane_of += [lane] * len(lane.envs)
            self._watch(lane)
        return resumed

    @property
    def busy(self) -> bool:
        return any(lane.owed or lane.stage for lane in self._lanes.values())

    def set_timeout(self, timeout: float) -> None:
        self._timeout, self._check_at = timeout, 0.0

    def look(self, envs: np.ndarray) -> tuple[Leaves, np.ndarray | None, np.ndarray]:
        """Copies of the observations, masks and `first` flags of envs that are ready."""
        shared = self._shared
        mask = None if self.mask is None else shared.mask.take(envs, 0)
        return [leaf.take(envs, 0) for leaf in shared.obs], mask, shared.first.take(envs)

    def send(self, envs: list[int], index: np.ndarray, action: Leaves) -> None:
        """Starts a step of each of `envs`, which `index` holds too."""
        for target, leaf in zip(self._shared.action, action, strict=True):
            target[index] = leaf
        lanes = [self._lane_of[env] for env in envs]
        for env, lane in zip(envs, lanes, strict=True):
            lane.queued.append(env)
        for lane in lanes:
            if not lane.owed:
                self._advance(lane)

    def receive(self, wait: bool) -> list[Done]:
        """The steps that have finished. With `wait`, blocks until some worker has news."""
        now = time.monotonic()
        patience = min(max(self._check_at - now, 0), LONGEST_POLL) if wait else 0
        done: list[Done] = []
        for descriptor, _ in self._poller.poll(1000 * patience):
            self._read(self._lanes[descriptor], done)
        if now >= self._check_at:  # `now` is from before the poll, so no answer was overlooked
            self._expire(now)
        return done

    def record(self, env: int) -> bytes:
        """The packed transition of an env whose step was just received."""
        return self._shared.record[env].tobytes()

    def restart(self, lane: Lane, seed: int) -> None:
        """Replaces a lost worker, without waiting for it. Its envs will appear in `revived`."""
        lane.worker = self._workers[lane.index] = self._spawn(lane.index)
        lane.stage, lane.seed = "open", seed
        self._watch(lane)
        order = cloudpickle.dumps(("open", self._job, lane.worker.rows))
        self._order(lane, order, max(self._timeout, SLOW_WORK))

    def close(self) -> None:
        self._lanes, self._lane_of, self.lost, self.revived = {}, [], [], []
        super().close()

    def _watch(self, lane: Lane) -> None:
        self._lanes[lane.worker.fileno()] = lane
        self._poller.register(lane.worker.fileno(), select.POLLIN)

    def _advance(self, lane: Lane) -> None:
        envs, lane.queued, lane.owed = lane.queued, [], len(lane.queued)
        self._order(lane, pickle.dumps(("advance", envs)), self._timeout)

    def _order(self, lane: Lane, order: bytes, timeout: float) -> None:
        lane.due = time.monotonic() + timeout
        with suppress(EnvError):  # the next poll finds it dead
            lane.worker.send(order)

    def _read(self, lane: Lane, done: list[Done]) -> None:
        worker = lane.worker
        while True:
            try:
                reply = worker.receive()
            except EnvError:
                self._lose(lane, worker.fate())
                return
            if isinstance(reply, RlkitError):
                raise reply
            if lane.stage:
                self._revive(lane, reply)
                return
            done += reply
            lane.owed -= len(reply)
            if not worker.channel.unread:
                break
        if lane.owed:
            lane.due = time.monotonic() + self._timeout
        elif lane.queued:
            self._advance(lane)
        else:
            lane.due = math.inf

    def _revive(self, lane: Lane, reply: Any) -> None:
        if lane.stage == "open":
            lane.stage = "start"
            self._order(lane, pickle.dumps(("start", lane.seed, None)), self._timeout)
            return
        if reply[1] != (self.mask is not None):
            raise EnvError(f"{lane.worker.name}: {mask_comes_and_goes(reply[1])}")
        lane.stage, lane.due = None, math.inf
        self.revived += lane.envs

    def _expire(self, now: float) -> None:
        for lane in [lane for lane in self._lanes.values() if lane.due <= now]:
            allowed = max(self._timeout, SLOW_WORK if lane.stage == "open" else 0)
            self._lose(lane, f"gave no answer in {allowed:g} s")
        self._check_at = min([now + self._timeout, *(x.due for x in self._lanes.values())])

    def _lose(self, lane: Lane, fate: str) -> None:
        worker = lane.worker
        self._poller.unregister(worker.fileno())
        del self._lanes[worker.fileno()]
        worker.reap(0)
        worker.hang_up()
        lane.queued, lane.owed = [], 0
        self.lost.append((lane, f"{worker.name} {fate}"))
