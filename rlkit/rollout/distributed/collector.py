"""The collector whose envs and policies are on Ray."""

import time
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle

from rlkit.common.errors import BackboneError, ClusterError, ConfigError
from rlkit.common.seeding import derive_seed
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.env.makers import Maker
from rlkit.env.recipe import read
from rlkit.env.registered import registrations
from rlkit.rollout.backlog import join, split
from rlkit.rollout.base import warn
from rlkit.rollout.collector import Explore
from rlkit.rollout.distributed.actor import Orders
from rlkit.rollout.distributed.fleet import Fleet, Member, Placement, blamed
from rlkit.rollout.distributed.policy import Edition, Publisher
from rlkit.rollout.pool import SLOW_WORK, check_workers
from rlkit.rollout.streaming import StreamingCollector

if TYPE_CHECKING:
    from rlkit.xploit.scheduler import Scheduler

_AHEAD = 2  # requests that an actor holds, so that it has the next one when it ends this
_LOOK_EVERY = 0.002  # seconds; a look at Ray costs as much as a small update
_PATIENCE = 0.25  # the seconds that a few slow actors work on a request before they answer
_EARLY_PARCELS = 64  # a second, from many of them; a parcel costs the learner milliseconds
_MAX_RESTARTS = 3  # of one actor, with no row between them


class RayCollector(StreamingCollector[Fleet]):
    """Asks actors for rows while there is room for them. They act with published weights.

    Call `attach` before `collect`, whose `explore` is not used. With a `scheduler`, each actor
    runs its envs under a copy of it, and their totals are added to this one's.
    """

    def __init__(
        self,
        source: EnvSource,
        placement: Placement,
        scheduler: "Scheduler | None" = None,
        *,
        seed: int,
        num_workers: int = 0,
        timeout: float = 60.0,
    ) -> None:
        super().__init__(source, seed)
        _check(source, placement, num_workers)
        self.placement, self.scheduler = placement, scheduler
        self.num_workers, self.timeout = num_workers, timeout
        self._publisher: Publisher | None = None
        self._pieces: deque[tuple[Transitions, int]] = deque()  # with their weights' updates
        self._queued = 0  # the rows in `_pieces`, which come after `_waiting`
        self._updates: int | None = None  # of the oldest rows' weights, if that is known
        self._handed = self._asked = 0
        self._version: int | None = None
        self._look_at = 0.0
        self._totals = dict.fromkeys(("rows", "bytes", "editions", "restarts", "staleness"), 0)

    @property
    def backlog(self) -> int:
        return self._queued + (0 if self._waiting is None else len(self._waiting.reward))

    def attach(self, publisher: Publisher) -> None:
        """Takes the policy from `publisher` from now on. Other networks need new actors."""
        if self._running and self._publisher and publisher.replaces(self._publisher):
            self.suspend()
        self._publisher, self._version = publisher, None

    def launch(self) -> None:
        """Starts the actors, unless they are running. The first `collect` would."""
        if self._running is None:
            self._prepare(self._opened())
            self._start()

    def metrics(self) -> dict[str, float]:
        totals = self._totals
        return {
            "max_staleness": totals["staleness"],
            "backlog": self.backlog,
            "bytes_per_step": totals["bytes"] / max(totals["rows"], 1),
            "weights_published": totals["editions"],
            "actor_restarts": totals["restarts"],
        }

    @property
    def _source_of_policy(self) -> Publisher:
        if self._publisher is None:
            raise ConfigError("A RayCollector has no policy until attach() gives it one.")
        return self._publisher

    def _open(self) -> Fleet:
        return Fleet(self.placement, self.num_envs)

    def _prepare(self, fleet: Fleet) -> None:
        publisher, source, scheduler = self._source_of_policy, self.source, self.scheduler
        fleet.maker = publisher.maker()
        fleet.memories = [publisher.recall(envs) for envs in fleet.shares]
        recipe = source.to_json() if source.make_pool else None
        make_source = partial(_share, source.maker, recipe, source.name)
        if scheduler is not None:
            timeout, scheduler = scheduler.timeout, scheduler.fresh()
            scheduler.timeout = timeout
        maker = None if self.placement.num_inference_workers else fleet.maker
        workers = self.num_workers / self.num_envs
        longest = max(_PATIENCE, self.placement.num_actors / _EARLY_PARCELS)
        orders = Orders(make_source, maker, scheduler, self.window, workers, self.timeout, longest)
        fleet.orders = registrations(), cloudpickle.dumps(orders)
        # Workers' steps are timed where they run, and restarting one may take long.
        timed_there = scheduler is not None or self.num_workers or publisher.slow
        fleet.patience = self.timeout + (SLOW_WORK if timed_there else longest)
        source.close()  # the probe is of no use here
        self._version = None

    def _resume(self) -> None:
        self.launch()
        self._paused, self._look_at = False, 0.0

    def _turn(self, explore: Explore, wait: bool) -> None:
        fleet = self._running
        assert fleet is not None
        if self._version != (version := self._source_of_policy.version()):
            self._publish(fleet, version)
        if wait or time.monotonic() >= self._look_at:
            self._dispatch(fleet)
            if self._gather(fleet, wait):
                while self._gather(fleet, wait=False):
                    pass
                self._dispatch(fleet)
            self._look_at = time.monotonic() + _LOOK_EVERY

    def _publish(self, fleet: Fleet, version: int) -> None:
        publisher = self._source_of_policy
        self._weights, self._version = fleet.publish(publisher.weights()), version
        self._published_at = publisher.clock()[1]
        self._totals["editions"] += 1

    def _dispatch(self, fleet: Fleet) -> None:
        """Replaces lost actors, and asks the others in turn for as much as the bounds allow."""
        while fleet.lost:
            self._replace(fleet, *fleet.lost.popitem())
        limit = max(self.backlog_limit, 2 * self.num_envs)
        steps = max(1, limit // ((_AHEAD + 1) * self.num_envs))
        flight = [request for member in fleet.members for request in member.requests]
        passed = self._handed - min((request.handed for request in flight), default=self._handed)
        room = min(limit, 2 * limit - passed) - self.backlog - sum(r.quota for r in flight)
        edition = Edition(
            self._totals["editions"], self._weights, self._source_of_policy.clock()[0]
        )
        ready = sorted((m for m in fleet.members if not m.starting), key=lambda m: m.asked_at)
        for held in range(_AHEAD):
            for member in (member for member in ready if len(member.requests) == held):
                quota = steps * (member.envs.stop - member.envs.start)
                if (room := room - quota) < 0:
                    return
                member.asked_at = self._asked = self._asked + 1
                fleet.ask(member, edition, quota, self._handed, self._published_at)

    def _gather(self, fleet: Fleet, wait: bool) -> bool:
        """Takes in one parcel, if there is one."""
        if (received := fleet.receive(wait)) is None:
            return False
        member, request, parcel, size = received
        if parcel.rows is not None:
            self._pieces.append((parcel.rows, request.updates))
            self._queued += len(parcel.rows)
            self._totals["rows"] += len(parcel.rows)
        self._totals["bytes"] += size
        self._ended += parcel.episodes
        self._source_of_policy.pay(parcel.bill)
        if self.scheduler is not None and parcel.totals is not None:
            self.scheduler.add_totals(parcel.totals, member.totals, member.envs.start)
            member.totals = parcel.totals
        for message in parcel.warnings:
            warn(f"{member.name}: {message}")
        if parcel.error is not None:
            raise blamed(member, parcel.error)
        return True

    def _replace(self, fleet: Fleet, member: Member, fate: str) -> None:
        if member.failures >= _MAX_RESTARTS:
            raise ClusterError(
                f"{fate}, and has been replaced {_MAX_RESTARTS} times without giving a row. Raise "
                "env_timeout if its steps are slow, or debug the env with num_actors=0."
            )
        member.failures += 1
        self._totals["restarts"] += 1
        warn(f"{fate}. It is replaced, with new episodes.")
        fleet.replace(member, derive_seed(self._seed, "envs", self._starts))
        self._starts += 1

    def _await_flight(self, fleet: Fleet) -> None:
        while any(member.requests for member in fleet.members):
            try:
                self._gather(fleet, wait=True)
            except BackboneError as error:  # the others' rows are sound, and paid for
                self._failure = error

    def _hand_over(self) -> Transitions:
        count, waiting, publisher = self.num_envs, self._waiting, self._source_of_policy
        oldest = None if waiting is None else self._updates
        while waiting is None or len(waiting) < count:
            piece, self._updates = self._pieces.popleft()
            waiting, self._queued = join(waiting, piece), self._queued - len(piece)
            oldest = self._updates if oldest is None else min(oldest, self._updates)
        rows, self._waiting = split(waiting, count)
        self._handed += count
        staleness = 0 if oldest is None else publisher.clock()[1] - oldest
        self._totals["staleness"] = max(self._totals["staleness"], staleness)
        publisher.notice(rows.mask is not None, staleness)
        return rows

    def _join_backlog(self) -> None:
        if self._pieces:
            pieces, updates = zip(*self._pieces, strict=True)
            known = [] if self._waiting is None or self._updates is None else [self._updates]
            self._waiting = join(self._waiting, Transitions.concatenate(pieces))
            self._pieces, self._queued, self._updates = deque(), 0, min([*updates, *known])

    def _save_envs(self) -> list[Any] | None:
        saved = super()._save_envs()
        if fleet := self._running:
            for envs, memories in zip(fleet.shares, fleet.memories, strict=True):
                self._source_of_policy.remember(envs, memories)
        return saved


def _share(maker: Maker | None, recipe: Any, name: str, num_envs: int) -> EnvSource:
    """A suite's native pool is found only by its name."""
    if recipe is not None:
        env_id, kwargs, wrappers = read(recipe)  # of an env that the learner has made
        return EnvSource(env_id, num_envs=num_envs, env_kwargs=kwargs, wrappers=wrappers)
    source = EnvSource(maker, num_envs=num_envs)
    source.name = name
    return source


def _check(source: EnvSource, placement: Placement, num_workers: int) -> None:
    problem = None
    if source.maker is None:
        problem = f"{source.name} is already made. Pass an id, or a function that makes one env"
    elif placement.num_actors > source.num_envs:
        problem = f"there are only {source.num_envs} envs. Use fewer actors or raise num_envs"
    else:
        try:
            cloudpickle.dumps(source.maker)
        except Exception as error:
            problem = (
                f"{source.name} cannot be sent to one: {error}. Create such objects inside the "
                "function that makes the env"
            )
    if problem:
        raise ConfigError(f"num_actors={placement.num_actors} cannot take effect: {problem}.")
    if placement.inference_device != "cpu" and not placement.num_inference_workers:
        raise ConfigError(
            f"inference_device={placement.inference_device!r} is for inference workers, as actors "
            "act on the CPU. Give num_inference_workers too."
        )
    if num_workers:
        check_workers(source, num_workers)
