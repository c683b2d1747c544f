"""Makes a pool's calls on a Ray cluster. Their files come back to this machine as they go."""

import time
import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlkit.benchmark.host import Errand, Host, Report
from rlkit.benchmark.mirror import Watch
from rlkit.benchmark.needs import Needs, Share, shortage
from rlkit.benchmark.pool import TICK, TIME_TO_SAVE, Call, Pool, packed
from rlkit.benchmark.worker import Outcome
from rlkit.common.errors import ClusterError, ConfigError, RlkitWarning
from rlkit.common.options import check_value
from rlkit.common.version import __version__
from rlkit.env.registered import registrations
from rlkit.rollout.cluster import Cluster
from rlkit.run.interrupts import Interrupts

ATTEMPTS = 3  # at a call whose worker or node is killed
_ASKING = 32  # hosts that may wait for room at once, for each kind of need
_PATIENCE = 120.0  # seconds without any call running, in which a lost node may be replaced


@contextmanager
def open_pool(
    jobs: int | None, threads: int | None, timeout: float | None, ray_address: str | None
) -> Iterator[Pool]:
    """On the cluster at `ray_address`, or without one on this machine."""
    local = Pool(jobs, threads, timeout)
    if check_value("ray_address", ray_address, str | None) is None:
        yield local
        return
    if not ray_address or not ray_address.strip():
        raise ConfigError("The Ray address is empty. Give HOST:PORT or 'auto', or leave it out.")
    with closing(Cluster(ray_address)) as cluster:
        yield RayPool(cluster, jobs, threads, timeout)


@dataclass(eq=False)
class _Lease:
    """A host, and the room that is reserved for its runs."""

    needs: Needs
    group: Any
    host: Any
    reply: Any  # to the one request that it has
    index: int | None = None  # of its call; None while it waits for room


class RayPool(Pool):
    """Without `jobs` or `threads`, it makes as many calls at once as the cluster has room for."""

    is_local = False

    def __init__(
        self, cluster: Cluster, jobs: int | None, threads: int | None, timeout: float | None
    ) -> None:
        super().__init__(jobs, threads, timeout)
        self._cluster, self._ray = cluster, cluster.ray
        self._limit = self.jobs if jobs or threads else None
        self._leases: list[_Lease] = []
        self._waiting: dict[Needs, deque[int]] = defaultdict(deque)

    def check_room(self, needs: Iterable[tuple[str, Needs]]) -> None:
        resources = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        nodes = [Share(node.get("CPU", 0), node.get("GPU", 0)) for node in resources]
        for need, name in {need: name for name, need in needs}.items():
            if lack := shortage(need.shares(self.threads_each), nodes):
                raise ClusterError(f"{name} {lack}. Add a node that has room, or ask for less.")

    def outcomes(self, calls: Sequence[Call]) -> Generator[tuple[int, Outcome], None, None]:
        self._calls, self._functions = calls, [packed(call.function) for call in calls]
        self._adopt, self._losses, self._false_starts = registrations(), Counter[int](), 0
        self._last_busy, self._has_warned = time.monotonic(), False
        for index, call in enumerate(calls):
            self._waiting[call.needs].append(index)
        self._check_waiting()
        with Interrupts() as interrupts:
            try:
                while (any(self._waiting.values()) or self.running) and interrupts.caught is None:
                    self._ask_for_room()
                    for lease in self._answered():
                        if ended := self._advance(lease):
                            yield ended
                    self._notice_stall()
                self._let_save()
            finally:
                for lease in list(self._leases):
                    self._release(lease)
                self._waiting.clear()
        interrupts.deliver()

    def _ask_for_room(self) -> None:
        """For as many hosts as calls wait for, with the oldest call first."""
        for needs, queue in sorted(self._waiting.items(), key=lambda x: x[1][0] if x[1] else -1):
            asked = [x for x in self._leases if x.index is None and x.needs == needs]
            for lease in asked[len(queue) :]:
                self._release(lease)
            for _ in range(min(len(queue), _ASKING) - len(asked)):
                if self._limit is None or len(self._leases) < self._limit:
                    self._leases.append(self._lease(needs))

    def _lease(self, needs: Needs) -> _Lease:
        """Ray grants a group whole or not at all, so no run holds room while it waits for more."""
        shares = needs.shares(self.threads_each)
        group = self._ray.util.placement_group([share.bundle() for share in shares])
        place = self._ray.util.scheduling_strategies.PlacementGroupSchedulingStrategy(group, 0)
        arguments = __version__, self.threads_each, self.timeout, self._adopt
        cpus, gpus = shares[0]
        host = self._cluster.spawn(
            Host, *arguments, cpus=cpus, gpus=gpus, scheduling_strategy=place
        )
        return _Lease(needs, group, host, host.ready.remote())

    def _answered(self) -> list[_Lease]:
        by_reply = {lease.reply: lease for lease in self._leases}
        self._ray.wait(list(by_reply), timeout=TICK)
        ready, _ = self._ray.wait(list(by_reply), num_returns=len(by_reply), timeout=0)
        return [by_reply[reply] for reply in ready]

    def _advance(self, lease: _Lease) -> tuple[int, Outcome] | None:
        """Takes in a host's reply, and gives it its next request. Returns a call that has ended."""
        index = lease.index
        try:
            report: Report = self._ray.get(lease.reply)
        except self._ray.exceptions.RayError as error:
            self._release(lease)
            if index is None:
                self._failed_to_start(error)
                return None
            return self._lost(index, Outcome(error=f"Its Ray worker was lost: {_reason(error)}"))
        if index is None:
            self._false_starts = 0
            self._assign(lease)
            return None
        report.files.apply(_root(self._calls[index]))
        if report.outcome is None:
            lease.reply = lease.host.report.remote()
            return None
        del self.running[index]
        ended = self._lost(index, report.outcome) if report.outcome.killed else None
        self._assign(lease)
        return ended if report.outcome.killed else (index, report.outcome)

    def _assign(self, lease: _Lease) -> None:
        lease.index = None
        if not self._waiting[lease.needs]:
            self._release(lease)
            return
        lease.index = index = self._waiting[lease.needs].popleft()
        self.running[index], call = lease, self._calls[index]
        folder, log = (path.name if path else None for path in (call.folder, call.log))
        files = Watch(_root(call), filter(None, (folder, log))).changes()
        lease.reply = lease.host.begin.remote(Errand(self._functions[index], folder, log, files))

    def _lost(self, index: int, outcome: Outcome) -> tuple[int, Outcome] | None:
        """The call is made again, from the files that came back, unless it has had its attempts."""
        self._losses[index] += 1
        call, count = self._calls[index], self._losses[index]
        if call.log is not None:
            with suppress(OSError):
                call.log.parent.mkdir(parents=True, exist_ok=True)
                with call.log.open("a", encoding="utf-8") as log:
                    log.write(f"Attempt {count} of {ATTEMPTS}: {outcome.error}\n")
        if count == ATTEMPTS:
            return index, replace(outcome, error=f"{outcome.error} It was tried {count} times.")
        self._waiting[call.needs].appendleft(index)
        return None

    def _failed_to_start(self, error: Exception) -> None:
        self._false_starts += 1
        if getattr(error, "actor_init_failed", False) or self._false_starts >= ATTEMPTS * _ASKING:
            raise ClusterError(
                f"A node cannot start a run: {_reason(error)} Every node needs rlkit "
                f"{__version__}, in the Python that runs Ray."
            ) from error

    def _notice_stall(self) -> None:
        if self.running:
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > _PATIENCE:
            self._check_waiting()
            if not self._has_warned:
                message = "Other work holds the cluster's CPUs or GPUs. The runs wait for it."
                warnings.warn(message, RlkitWarning, stacklevel=2)
            self._last_busy, self._has_warned = time.monotonic(), True

    def _check_waiting(self) -> None:
        self.check_room(("A run", needs) for needs, queue in self._waiting.items() if queue)

    def _let_save(self) -> None:
        deadline = time.monotonic() + 2 * TIME_TO_SAVE  # and as long again for the files to come
        replies = {i: (x.reply, x.host.stop.remote()) for i, x in self.running.items()}
        for index, both in replies.items():
            with suppress(self._ray.exceptions.RayError):
                for reply in both:
                    report = self._ray.get(reply, timeout=max(deadline - time.monotonic(), TICK))
                    report.files.apply(_root(self._calls[index]))

    def _release(self, lease: _Lease) -> None:
        self._leases.remove(lease)
        if lease.index is not None:
            del self.running[lease.index]
        self._ray.kill(lease.host)
        self._ray.util.remove_placement_group(lease.group)


def _root(call: Call) -> Path:
    return (call.folder or call.log or Path()).parent


def _reason(error: Exception) -> str:
    """The end of Ray's message, after its ids and any traceback."""
    return f"{str(error).strip().splitlines()[-1].strip():.300}".rstrip(".") + "."
