"""Continuous batching: requests join and leave between passes, in the scheduler's order."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.kernels import effective_bandwidth_cost
from rlkit.language.engine.cache import Entry, PrefixCache, leading
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.passes import Ready, run_cached
from rlkit.language.engine.requests import NOTHING, Generate, Request
from rlkit.language.engine.runner import Runner
from rlkit.language.engine.segments import Segment
from rlkit.language.engine.versions import Versions
from rlkit.xploit.scheduler import Scheduler

_LONG = 4096  # beyond this context, a pass takes fewer tokens, since its masks grow with both


class Batcher:
    """A request is one step of the scheduler. It takes all the slots it can need when it starts,
    so whatever runs can finish. Only one thread may use this at a time.
    """

    def __init__(self, runner: Runner, pass_tokens: int, record: Callable[[Request], None]) -> None:
        self.runner, self.pass_tokens, self._record = runner, pass_tokens, record
        self.cache, self.versions = PrefixCache(runner.capacity), Versions(runner)
        self.passes = 0
        self._schedulers: dict[Request, Scheduler] = {}  # of every request that is not done
        self._waiting: dict[str, Request] = {}  # for the scheduler
        self._running: list[Request] = []  # admitted; those without an entry wait for slots
        self._kept: dict[str, Entry] = {}  # each rollout's latest context
        self._names = count()

    def run(self, requests: Sequence[Request], scheduler: Scheduler) -> None:
        """Makes passes until these are done, or one of them fails."""
        try:
            self.refresh(request.adapter for request in requests)
            for request in requests:
                self.submit(request, scheduler)
            while not all(request.done for request in requests):
                self.step()
                for request in requests:
                    if request.error is not None:
                        raise request.error
        finally:
            for request in requests:
                self.finish(request)

    def submit(self, request: Request, scheduler: Scheduler) -> None:
        length = len(request.context)
        if (needed := length + request.spare_needed) > self.cache.capacity:
            raise BackboneError(
                f"A request needs {needed:,} tokens of cache, but cache_bytes holds "
                f"{self.cache.capacity:,}. Raise it to {needed * self.runner.slot_bytes:,} or "
                "more, or lower max_context."
            )
        if (scheduler.waiting or scheduler.running) and scheduler not in self._schedulers.values():
            raise ConfigError(
                "The scheduler has other steps under way, which a backbone cannot run. Give the "
                "backbone one of its own, such as scheduler.fresh()."
            )
        if not self.versions.knows(request.adapter):
            self.refresh([request.adapter])
        known = self.cache.match(self.versions.of(request.adapter), request.context)
        cost = float(effective_bandwidth_cost(length + request.reach, known))
        request.key = request.rollout or f"request {next(self._names)}"
        self._schedulers[request], self._waiting[request.key] = scheduler, request
        scheduler.submit(request.key, time.monotonic(), cost)

    def refresh(self, adapters: Iterable[Adapter | None] = (), *, changed: bool = False) -> None:
        """Drops what older weights computed. Requests under way read their contexts again."""
        adapters = [*adapters, *(request.adapter for request in self._schedulers)]
        for version in self.versions.refresh(adapters, changed=changed):
            for request in self._running:
                if request.entry is not None and request.entry.version == version:
                    self._release(request)
            for rollout in [name for name, kept in self._kept.items() if kept.version == version]:
                self._let_go(rollout)
            self.cache.drop(version)

    def step(self) -> None:
        """Runs one pass. If it fails, so do the requests that were in it."""
        self._admit()
        pieces, ready = self._plan()
        if not (members := dict.fromkeys([*pieces, *(request for request, *_ in ready)])):
            return
        kind = next(iter(members)).kind
        try:
            run_cached(self.runner, list(pieces.values()), ready, *kind)
        except Exception as error:
            for request in members:
                request.error = error
        else:
            self.passes += 1
            for request, piece in pieces.items():
                self.cache.written[piece.slots] = True
                request.computed += len(piece)
            for request, _, tail in ready:
                request.computed += len(tail)
        for request in members:
            if request.result is not None or request.error is not None:
                self.finish(request)
        if any(request.kind != kind for request in self._running):  # they go next
            self._running.sort(key=lambda request: request in members)

    def finish(self, request: Request) -> None:
        """Frees all that a request holds, whether it has its result, failed or was given up."""
        if (scheduler := self._schedulers.pop(request, None)) is None:
            return
        self._waiting.pop(request.key, None)
        if request in self._running:
            self._running.remove(request)
        if request.served and request.result is not None and request.entry is not None:
            request.reused = self.cache.serve(request.entry.slots)
        if request.rollout and request.result is not None:
            scheduler.finish(request.key)
            self._let_go(request.rollout)
            if request.entry is not None:
                request.entry.references += 1
                self._kept[request.rollout] = request.entry
        else:
            scheduler.forget(request.key)
        self._release(request)
        self._record(request)
        request.done = True

    def end_rollout(self, rollout: str, scheduler: Scheduler) -> None:
        for request in [request for request in self._schedulers if request.rollout == rollout]:
            self.finish(request)
        self._let_go(rollout)
        scheduler.forget(rollout)

    def _let_go(self, rollout: str) -> None:
        if (entry := self._kept.pop(rollout, None)) is not None:
            self.cache.release(entry)

    def _admit(self) -> None:
        def worth(keys: list[str]) -> list[float]:
            return [self._waiting[key].worth for key in keys]

        for scheduler in dict.fromkeys(self._schedulers.values()):
            self._running += map(self._waiting.pop, scheduler.admit(time.monotonic(), worth=worth))

    def _start(self, request: Request) -> bool:
        wanted = self.versions.of(request.adapter), request.context, request.spare_needed
        while (held := self.cache.acquire(*wanted)) is None:
            if self._kept:
                self._let_go(next(reversed(self._kept)))  # its next turn is the furthest off
            elif any(other.entry is not None for other in self._running):
                return False
            else:
                self.cache.clear()  # an interrupt has lost track of some slots
        request.entry, request.spare = held
        return True

    def _startable(self) -> Iterator[tuple[Request, np.ndarray]]:
        """Requests of the first one's kind, and their slots, which each gets only when reached."""
        kind, full = None, False
        for request in self._running:
            if kind in (None, request.kind):
                # None overtakes one that has no room, which would otherwise never get any.
                full = full or (request.entry is None and not self._start(request))
                if request.entry is not None:
                    kind = request.kind
                    yield request, request.entry.slots

    def _plan(self) -> tuple[dict[Request, Segment], list[Ready]]:
        """Fills a pass. A slot that one request writes in it is there for the next."""
        ready: list[Ready] = []
        pieces, room, claimed = {}, self.pass_tokens, NOTHING
        for request, slots in self._startable():
            weight = math.ceil(len(slots) / _LONG)
            if (start := leading(there := self.cache.written[slots])) < len(slots):
                start += leading(there[start:] | np.isin(slots[start:], claimed))
            stop = min(len(slots), start + math.ceil(room / weight))
            if stop > start:
                part = slice(start, stop)
                pieces[request] = Segment(slots[:start], request.context[part], slots[part])
                claimed = np.concatenate([claimed, slots[part]])
                room -= (stop - start) * weight
            tail = request.tail(slots)
            if stop < len(slots) or (len(tail) * weight > room and (pieces or ready)):
                break
            ready.append((request, slots, tail))
            if (room := room - len(tail) * weight) <= 0:
                break
        return pieces, ready

    def _release(self, request: Request) -> None:
        entry, spare = request.entry, request.spare
        request.entry, request.spare = None, NOTHING
        if entry is None:
            return
        if isinstance(request, Generate):
            fed, request.fed = request.fed, 0
            if fed and request.plan is None:
                self.cache.written[spare[:fed]] = True
                if request.served:
                    self.cache.serve(spare[:fed])
                self.cache.extend(entry, np.array(request.ids[:fed]), spare[:fed])
                spare = spare[fed:]
        self.cache.free(spare)
        self.cache.release(entry)
