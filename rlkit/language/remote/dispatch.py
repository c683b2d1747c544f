"""Sees requests through: a few at a time, within the cap, again after a fault, cut if too long."""

import asyncio
from asyncio import sleep
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rlkit.common.dialogue import shortened
from rlkit.language.remote.backoff import backoff
from rlkit.language.remote.connection import Connection
from rlkit.language.remote.faults import Fault
from rlkit.language.remote.messages import Reply, Request
from rlkit.language.remote.spending import Account, Reservations

_RETRIES_IF_NEVER_REACHED = 2  # the address is more likely wrong than the server restarting


@dataclass
class _Batch:
    errors: list[Exception] = field(default_factory=list)
    tasks: list[asyncio.Task] = field(default_factory=list)
    in_flight: set[asyncio.Task | None] = field(default_factory=set)

    def fail(self, error: Exception) -> None:
        """What is in flight is paid for, so it is left to finish and be counted."""
        self.errors.append(error)
        for task in set(self.tasks) - self.in_flight:
            task.cancel()


class Dispatcher:
    def __init__(
        self,
        connection: Connection,
        account: Account,
        *,
        max_concurrent: int,
        retries: int,
        max_wait: float,
    ) -> None:
        self.connection, self.account = connection, account
        self.retries, self.max_wait = retries, max_wait
        self.salvaged = 0
        self._places = asyncio.Semaphore(max_concurrent)
        self._reservations = Reservations(account)
        self._reached = False
        self._jitter = np.random.default_rng()  # unseeded, or runs with one seed would collide

    async def answer_all(self, requests: Sequence[Request]) -> list[str]:
        batch = _Batch()

        async def answer(request: Request) -> str:
            async with self._places:  # kept while backing off, which eases the load
                try:
                    return request.cut(await self._answer(request, batch))
                except Exception as error:
                    batch.fail(error)
                    return ""

        async with asyncio.TaskGroup() as group:
            batch.tasks += [group.create_task(answer(request)) for request in requests]
        if batch.errors:
            raise batch.errors[0]
        return [task.result() for task in batch.tasks]

    async def _answer(self, request: Request, batch: _Batch) -> str:
        failures, whole = 0, request
        while isinstance(fault := await self._try(request, batch), Fault):
            if batch.errors:
                return ""
            if fault.remedy == "salvage":
                self.salvaged += 1
                self.account.usage.record(0, 0, 0)
                return fault.said
            if fault.remedy == "shorten" and (chat := shortened(request.chat)):
                self.account.usage.truncations += request is whole
                request = replace(request, chat=chat)
            else:
                failures += 1
                await sleep(self._wait(fault, failures))
        return fault.text

    async def _try(self, request: Request, batch: _Batch) -> Reply | Fault:
        worst, task = self.account.prices.worst(request), asyncio.current_task()
        async with self._reservations.hold(worst):
            batch.in_flight.add(task)
            try:
                outcome = await self.connection.send(request)
            except asyncio.CancelledError:
                self.account.unconfirmed += worst
                raise
            finally:
                batch.in_flight.remove(task)
            if isinstance(outcome, Reply):
                self.account.record(outcome)
            elif outcome.maybe_billed:
                self.account.unconfirmed += worst
        self._reached |= isinstance(outcome, Reply) or outcome.reached
        return outcome

    def _wait(self, fault: Fault, failures: int) -> float:
        """The seconds until the next try, or the error if there is to be none."""
        retries = self.retries if self._reached else min(self.retries, _RETRIES_IF_NEVER_REACHED)
        if fault.remedy != "retry" or failures > retries:
            raise self.connection.error(fault, failures)
        if fault.wait > self.max_wait:
            advice = f"It asks for a wait of {fault.wait:g} s. Go on later, or raise max_wait."
            raise self.connection.error(replace(fault, advice=advice), failures)
        return fault.wait + backoff(failures, self._jitter)
