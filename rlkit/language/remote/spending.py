"""What requests cost, and a cap on their sum."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, fields
from typing import Any, Self

from rlkit.common.errors import BackboneError, ConfigError, suggest
from rlkit.common.options import NonNegative, check_value
from rlkit.language.remote.messages import Reply, Request
from rlkit.xploit.backbone import Usage

CAP_VARIABLE = "RLKIT_MAX_COST"


class SpendingCapError(BackboneError):
    """The next request could take the cost past `max_cost`."""


@dataclass(frozen=True)
class Prices:
    """For a million tokens."""

    input: float = 0.0
    cached_input: float = 0.0
    cache_write: float = 0.0
    output: float = 0.0

    @classmethod
    def from_table(cls, table: Any) -> Self:
        advice = "Give the price of a million tokens of each, like {input=0.15, output=0.6}."
        if not isinstance(table, Mapping):
            raise ConfigError(f"prices must be a table, but got {table!r:.80}. {advice}")
        known = [field.name for field in fields(cls)]
        for name in table:
            if name not in known:
                raise ConfigError(f"prices has no entry {name!r}. {suggest(str(name), known)}")
        if missing := [name for name in ("input", "output") if name not in table]:
            raise ConfigError(f"prices lacks {' and '.join(missing)}. {advice}")
        given = {name: check_value(f"prices.{name}", table[name], NonNegative) for name in table}
        return cls(**dict.fromkeys(known, given["input"]) | given)

    def of(self, reply: Reply) -> float:
        return (
            self.input * (reply.context - reply.reused - reply.cache_written)
            + self.cached_input * reply.reused
            + self.cache_write * reply.cache_written
            + self.output * reply.output
        ) / 1e6

    def worst(self, request: Request) -> float:
        dearest = max(self.input, self.cached_input, self.cache_write)
        return (dearest * request.most_context_tokens + self.output * request.max_tokens) / 1e6


@dataclass
class Account:
    usage: Usage
    prices: Prices
    cap: float | None = None
    unconfirmed: float = 0.0  # the most that requests without a count of tokens may have cost

    @property
    def spent(self) -> float:
        return self.usage.cost + self.unconfirmed

    def record(self, reply: Reply) -> None:
        self.usage.record(reply.context, reply.reused, reply.output, cost=self.prices.of(reply))


class Reservations:
    """Holds the worst cost of each request in flight against an account's cap."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._held: list[float] = []
        self._released = asyncio.Event()

    @asynccontextmanager
    async def hold(self, amount: float) -> AsyncIterator[None]:
        account = self.account
        while account.cap is not None and account.spent + sum(self._held) + amount > account.cap:
            if not self._held:
                raise SpendingCapError(
                    f"The spending cap is reached: up to {account.spent:.6g} of max_cost="
                    f"{account.cap:.6g} is spent, and the next request could cost {amount:.6g}. "
                    f"To go on, raise backbone.max_cost, or resume with a higher {CAP_VARIABLE} "
                    "in the environment."
                )
            self._released.clear()
            await self._released.wait()  # most requests cost far less than their worst
        self._held.append(amount)
        try:
            yield
        finally:
            self._held.remove(amount)
            self._released.set()


def cap_from_environment() -> float | None:
    if not (value := os.environ.get(CAP_VARIABLE, "").strip()):
        return None
    number: float | str = value
    with suppress(ValueError):
        number = float(value)
    return check_value(CAP_VARIABLE, number, NonNegative)
