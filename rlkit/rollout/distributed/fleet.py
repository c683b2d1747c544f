"""The Ray actors and inference workers of one collector: started, asked, replaced and stopped."""

import os
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlkit.common.errors import CheckpointError, ClusterError, EnvError, RlkitError
from rlkit.rollout.cluster import Cluster
from rlkit.rollout.distributed.actor import RolloutActor
from rlkit.rollout.distributed.inference import InferenceLostError, InferenceWorker
from rlkit.rollout.distributed.parcel import Parcel
from rlkit.rollout.distributed.policy import Edition, Memories, PolicyMaker
from rlkit.rollout.distributed.room import check_room
from rlkit.rollout.pool import SLOW_WORK
from rlkit.rollout.reader import mask_comes_and_goes
from rlkit.rollout.shares import in_words, share_out
from rlkit.rollout.stepper import EnvGroup, Resumed

_POLL = 1.0  # the most seconds between looks at the deadlines
_CLOSING = 5.0  # seconds for an actor to close its envs


@dataclass(frozen=True)
class Placement:
    """Where collection runs. The names are those of an agent's options."""

    num_actors: int
    num_inference_workers: int = 0
    inference_device: str = "cpu"
    actor_cpus: float = 1.0
    ray_address: str | None = None


class Request(NamedTuple):
    answer: Any  # a Ray reference
    quota: int
    handed: int  # the rows that the collector had handed over when it asked
    updates: int  # those behind the weights that it named


@dataclass(eq=False)
class Member:
    """A place for one actor, and what the actor in it owes."""

    index: int
    envs: slice
    actor: Any = None
    starting: Any = None  # the answer to `start`, until it has come
    requests: deque[Request] = field(default_factory=deque)
    since: float = 0.0  # when it began the oldest thing that it owes
    asked_at: int = 0  # the number of its latest request, among all members'
    failures: int = 0  # since it last gave a row
    totals: dict[str, Any] | None = None  # its scheduler's, as last reported

    @property
    def name(self) -> str:
        return f"Actor {self.index} ({in_words(self.envs)})"


class Fleet(EnvGroup):
    """Before `start`, the collector sets `orders`, `maker` and `memories`."""

    orders: tuple[Callable[[], None], bytes]
    maker: PolicyMaker
    #: For each member: what `start` gives its policy, and what `save` found there.
    memories: list[Memories]

    def __init__(self, placement: Placement, num_envs: int) -> None:
        self.placement, self.shares = placement, share_out(num_envs, placement.num_actors)
        self.members: list[Member] = []
        #: For the collector to read and clear: members whose actors have gone, and what happened.
        self.lost: dict[Member, str] = {}
        self.patience = SLOW_WORK  # the seconds that a request may take
        self._workers: dict[int, Any] = {}
        self._cluster: Cluster | None = None
        self._spawned, self._owner, self._masked = 0, os.getpid(), False

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        self.close()
        placement, shared = self.placement, self.placement.num_inference_workers
        self._cluster = Cluster(placement.ray_address)
        gpus = shared * placement.inference_device.startswith("cuda")
        check_room(self._cluster, placement.num_actors + shared, placement.actor_cpus, gpus)
        self.members = [Member(index, envs) for index, envs in enumerate(self.shares)]
        resumed, masks = Resumed(), set()
        for member, memories in zip(self.members, self.memories, strict=True):
            self._launch(member, seed, saved and saved[member.envs], memories)
        for member in self.members:
            answer = self._await(member, member.starting, SLOW_WORK)
            if member in self.lost or isinstance(answer, InferenceLostError):
                continue  # it is replaced as one lost later would be, and then starts anew
            part, masked = self._checked(member, answer)
            member.starting = None
            resumed.restarted |= part.restarted
            resumed.doubts |= part.doubts
            masks.add(masked)
        if not masks:
            raise ClusterError(f"No actor started: {next(iter(self.lost.values()), answer)}")
        if len(masks) > 1:
            raise EnvError(f"The actors' envs differ: {mask_comes_and_goes(True)}")
        self._masked = masks.pop()
        return resumed

    def has_masks(self) -> bool:
        return self._masked

    def publish(self, weights: Any) -> Any:
        return self._ray.put(weights)

    def ask(self, member: Member, edition: Edition, quota: int, handed: int, updates: int) -> None:
        if not member.requests:
            member.since = time.monotonic()
        answer = member.actor.run.remote(edition, quota)
        member.requests.append(Request(answer, quota, handed, updates))

    def receive(self, wait: bool) -> tuple[Member, Request, Parcel, int] | None:
        """One parcel and its size, if any has come. With `wait`, it gives them up to a second."""
        owed = {
            member.starting or member.requests[0].answer: member
            for member in sorted(self.members, key=lambda m: m.since)
            if member.starting or member.requests
        }
        now = time.monotonic()
        ready = self._ray.wait(list(owed), timeout=_POLL * wait)[0] if owed else []
        if not ready:  # `now` is from before the wait, so no answer was overlooked
            self._expire(now)
            return None
        member = owed[ready[0]]
        answer = self._await(member, ready[0], self.patience)
        if member in self.lost:
            return None
        if member.starting:
            self._welcome(member, answer)
            return None
        parcel, member.since = Parcel.unpack(answer), time.monotonic()
        request = member.requests.popleft()
        member.failures *= parcel.rows is None
        if isinstance(parcel.error, InferenceLostError):
            parcel.error = None
            self._lose_worker(member)
        return member, request, parcel, len(answer)

    def replace(self, member: Member, seed: int) -> None:
        """Starts a new actor with new episodes, without waiting for it."""
        self._launch(member, seed, None, {})

    def save(self) -> list[Any]:
        """An actor that is lost or not yet there has no episodes to save."""
        present = [m for m in self.members if m.actor is not None and not m.starting]
        answers = {member: member.actor.save.remote() for member in present if self._ray}
        saved: list[Any] = [{} for _ in range(self.shares[-1].stop)]
        self.memories = [{} for _ in self.members]
        for member, owed in answers.items():
            answer = self._await(member, owed, self.patience)
            if isinstance(answer, InferenceLostError):
                self._lose_worker(member)
            elif isinstance(answer, CheckpointError):
                raise answer
            elif member not in self.lost:
                envs, self.memories[member.index] = self._checked(member, answer)
                saved[member.envs] = envs or saved[member.envs]
        return saved

    def close(self) -> None:
        if self._cluster is None or os.getpid() != self._owner:
            return
        cluster, self._cluster = self._cluster, None
        members, workers = self.members, self._workers
        self.members, self._workers, self.lost = [], {}, {}
        try:
            if cluster.connected:
                actors = [member.actor for member in members if member.actor is not None]
                closing = [m.actor.close.remote() for m in members if m.actor and not m.starting]
                try:
                    cluster.ray.wait(closing, num_returns=len(closing) or 1, timeout=_CLOSING)
                finally:
                    for actor in (*actors, *workers.values()):
                        cluster.ray.kill(actor)
        finally:
            cluster.close()

    @property
    def _ray(self) -> Any:
        if self._cluster is None or not self._cluster.connected:
            raise ClusterError(
                "Ray was shut down under this agent, and its actors with it. The next train() "
                "starts new actors and episodes. To keep episodes, close() the agent before Ray."
            )
        return self._cluster.ray

    def _launch(self, member: Member, seed: int, saved: Any, memories: Memories) -> None:
        assert self._cluster is not None
        member.actor = self._cluster.spawn(RolloutActor, cpus=self.placement.actor_cpus)
        member.since, member.totals = time.monotonic(), None
        arguments = self.orders, member.envs, self._worker_for(member), self._new_stream()
        member.starting = member.actor.start.remote(*arguments, seed, saved, memories)

    def _worker_for(self, member: Member) -> Any:
        cluster, placement = self._cluster, self.placement
        if cluster is None or not (count := placement.num_inference_workers):
            return None
        if (index := member.index % count) not in self._workers:
            device = placement.inference_device
            gpus = (1 / count if cluster.is_private else 1) if device.startswith("cuda") else 0
            arguments = self.maker, device, self._new_stream()
            self._workers[index] = cluster.spawn(
                InferenceWorker, *arguments, cpus=placement.actor_cpus, gpus=gpus
            )
        return self._workers[index]

    def _new_stream(self) -> str:
        self._spawned += 1
        return f"worker {self._spawned}"

    def _await(self, member: Member, owed: Any, seconds: float) -> Any:
        """The answer, or else None, with the member among the lost."""
        ray = self._ray
        try:
            return ray.get(owed, timeout=seconds)
        except ray.exceptions.GetTimeoutError:
            if member.starting:
                raise self._never_started(member) from None
            self._lose(member, f"gave no answer in {seconds:g} s")
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            self._lose(member, f"died ({_reason(error)})")
        return None

    def _checked(self, member: Member, answer: Any) -> Any:
        if isinstance(answer, RlkitError):
            raise blamed(member, answer)
        return answer

    def _welcome(self, member: Member, answer: Any) -> None:
        if isinstance(answer, InferenceLostError):
            self._lose_worker(member)
        elif (masked := self._checked(member, answer)[1]) != self._masked:
            raise EnvError(f"{member.name}: {mask_comes_and_goes(masked)}")
        member.starting = None

    def _expire(self, now: float) -> None:
        for member in self.members:
            if member.requests and now - member.since > self.patience:
                self._lose(member, f"gave no answer in {self.patience:g} s")
        if all(m.starting and now - m.since > SLOW_WORK for m in self.members):
            raise self._never_started(self.members[0])

    def _lose(self, member: Member, fate: str) -> None:
        if member.actor is not None:
            self._ray.kill(member.actor)
            self.lost[member] = f"{member.name} {fate}"
        member.actor = member.starting = None
        member.requests.clear()

    def _lose_worker(self, told_by: Member) -> None:
        """The worker had its actors' memories, so they go with it."""
        count = self.placement.num_inference_workers
        with suppress(KeyError):
            self._ray.kill(self._workers.pop(told_by.index % count))
        for member in self.members[told_by.index % count :: count]:
            self._lose(member, "lost its inference worker")

    def _never_started(self, member: Member) -> ClusterError:
        return ClusterError(
            f"{member.name} has not started after {SLOW_WORK:g} s. If `ray status` shows no room "
            "for it, add nodes, or lower num_actors or actor_cpus."
        )


def blamed(member: Member, error: RlkitError) -> RlkitError:
    """An actor numbers its envs from 0."""
    if isinstance(error, EnvError):
        error.add_note(f"That is on {member.name}, which counts its envs from 0.")
    return error


def _reason(error: Exception) -> str:
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return f"{lines[-1].strip().partition('. ')[0].rstrip('.'):.200}"
