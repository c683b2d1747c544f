"""The Ray actor that plays a share of the envs."""

import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import BackboneError, RlkitError, RlkitWarning
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.rollout.asynchronous import AsyncCollector
from rlkit.rollout.collector import Collector
from rlkit.rollout.distributed.inference import OwnPolicy, SharedPolicy, cannot_build
from rlkit.rollout.distributed.parcel import Parcel
from rlkit.rollout.distributed.policy import Edition, Memories, PolicyMaker
from rlkit.rollout.stepper import Resumed

if TYPE_CHECKING:
    from rlkit.xploit.scheduler import Scheduler


@dataclass(frozen=True)
class Orders:
    """What every actor is told. It travels as bytes, to be read after `register` has run."""

    make_source: Callable[[int], EnvSource]
    maker: PolicyMaker | None  # None where inference workers act
    scheduler: "Scheduler | None"
    window: int | None
    workers_per_env: float
    timeout: float
    longest: float  # seconds after which slow envs' rows are sent, without the rest of a request


class RolloutActor:
    """Runs a collector of its own. Errors are answers, so that they arrive as they were raised."""

    def __init__(self) -> None:
        self._collector: Collector | AsyncCollector | None = None
        self._broken = False

    def start(
        self,
        orders: tuple[Callable[[], None], bytes],
        envs: slice,
        worker: Any,
        stream: str,
        seed: int,
        saved: list[Any] | None,
        memories: Memories,
    ) -> tuple[Resumed, bool] | RlkitError:
        """Starts env i with `seed + i`, or takes up `saved`. Also tells whether there are masks."""
        self._envs, self._index = envs, np.arange(envs.start, envs.stop)
        try:
            register, pickled = orders
            register()
            self._equip(pickle.loads(pickled), worker, stream, seed)
            self._policy.call("remember", envs, memories)
            assert self._collector is not None
            resumed, masked = self._collector.take_up(seed + envs.start, saved)
        except Exception as error:
            return cannot_build(error)
        resumed.restarted = {envs.start + env: why for env, why in resumed.restarted.items()}
        return resumed, masked

    def run(self, edition: Edition, quota: int) -> bytes:
        """A parcel of up to `quota` rows, all of them chosen since this call began."""
        parcel, collector, pieces = Parcel(), self._collector, list[Transitions]()
        assert collector is not None
        if self._broken:  # the learner has been told, by the parcel before this one
            return parcel.pack()
        with _noting(parcel.warnings):
            try:
                try:
                    self._policy.follow(edition)
                    self._play(collector, quota, pieces)
                finally:
                    parcel.bill = self._policy.call("bill")
            except RlkitError as error:
                parcel.error, self._broken = error, not isinstance(error, BackboneError)
        if isinstance(collector, AsyncCollector):
            pieces += collector.drain()
            parcel.totals = collector.scheduler.state_dict()
        start = self._envs.start
        if pieces:
            rows = Transitions.concatenate(pieces)
            parcel.rows = replace(rows, env=rows.env + start)
        parcel.episodes = [e._replace(env=e.env + start) for e in collector.episodes]
        collector.episodes.clear()
        return parcel.pack()

    def save(self) -> tuple[list[Any] | None, Memories] | RlkitError:
        assert self._collector is not None
        try:
            return self._collector.state_dict()["envs"], self._policy.call("recall", self._envs)
        except RlkitError as error:
            return error

    def close(self) -> None:
        if self._collector is not None:
            with suppress(Exception):  # the process is about to be killed
                self._collector.close()

    def _equip(self, orders: Orders, worker: Any, stream: str, seed: int) -> None:
        self._policy: OwnPolicy | SharedPolicy = (
            OwnPolicy(orders.maker, "cpu", stream) if orders.maker else SharedPolicy(worker)
        )
        self._longest = orders.longest
        source = orders.make_source(len(self._index))
        seed = derive_seed(seed, stream)  # for the workers that it has to restart
        workers = int(np.ceil(orders.workers_per_env * source.num_envs))
        if orders.scheduler is None:
            self._collector = Collector(
                source, seed=seed, num_workers=workers, timeout=orders.timeout
            )
            return
        self._collector = AsyncCollector(source, orders.scheduler, seed=seed, num_workers=workers)
        self._collector.worth, self._collector.window = self._asking("worth"), orders.window

    def _asking(self, method: str) -> Callable[..., Any]:
        def ask(obs: Leaves, mask: Any, first: np.ndarray, env: Any = slice(None)) -> Any:
            return self._policy.call(method, obs, mask, first, self._index[env])

        return ask

    def _play(
        self, collector: Collector | AsyncCollector, quota: int, pieces: list[Transitions]
    ) -> None:
        explore, deadline = self._asking("explore"), time.monotonic() + self._longest
        for left in range(quota, 0, -collector.num_envs):
            if isinstance(collector, AsyncCollector):
                collector.backlog_limit = left
            pieces.append(collector.collect(explore))
            if time.monotonic() > deadline:
                break
        if isinstance(collector, AsyncCollector):
            collector.pause()


@contextmanager
def _noting(messages: list[str]) -> Iterator[None]:
    """Keeps rlkit's warnings for the learner to give, and shows any others here."""
    show = warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
        if issubclass(category, RlkitWarning):
            messages.append(str(message))
        else:
            show(message, category, *rest, **more)

    warnings.showwarning = note
    try:
        yield
    finally:
        warnings.showwarning = show
