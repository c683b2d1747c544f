"""What the remote backbones share: their options, their account and their connection."""

import json
import re
import threading
import warnings
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rlkit.common.dialogue import Chat
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.options import Count, Natural, NonNegative, Positive, check_value
from rlkit.language.remote.background import BackgroundLoop
from rlkit.language.remote.connection import Connection
from rlkit.language.remote.dispatch import Dispatcher
from rlkit.language.remote.endpoint import Endpoint
from rlkit.language.remote.faults import Omissible
from rlkit.language.remote.messages import Request
from rlkit.language.remote.spending import CAP_VARIABLE, Account, Prices, cap_from_environment
from rlkit.language.remote.wire import Wire
from rlkit.language.stops import check_stops
from rlkit.xploit.backbone import Backbone

_OPENING = threading.Lock()
# The cap and the reading of replies depend on these.
_OWN_FIELDS = {
    *("model", "messages", "system", "max_tokens", "max_completion_tokens", "n", "n_predict"),
    *("stream", "temperature", "stop", "stop_sequences", "seed", "random_seed"),
}


class RemoteBackbone(Backbone):
    """A model behind a server. `prices` are for a million tokens, and times are in seconds."""

    wire: ClassVar[type[Wire]]

    def __init__(
        self,
        model: str,
        *,
        base_url: str,
        api_key_env: str | None = None,
        prices: dict[str, float] | None = None,
        max_cost: NonNegative | None = None,
        max_concurrent: Count = 8,
        timeout: Positive = 120.0,
        retries: Natural = 8,
        max_wait: NonNegative = 300.0,
        reasoning_tokens: Natural = 0,
        omit: tuple[Omissible, ...] = (),
        extra_body: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._endpoint = Endpoint(base_url, api_key_env)
        self._account = Account(
            self.usage, Prices() if prices is None else Prices.from_table(prices)
        )
        self._wire = self.wire(self._endpoint.provider, "cache_write" in (prices or ()))
        self._open: tuple[BackgroundLoop, Dispatcher] | None = None
        if extra_body is not None:
            self.config["extra_body"] = _checked_body(extra_body)
        override = cap_from_environment()
        self.max_cost = max_cost if override is None else override
        if max_cost not in (None, self.max_cost):
            _warn(f"{CAP_VARIABLE} changes max_cost from {max_cost:g} to {override:g}.")

    @property
    def max_cost(self) -> float | None:
        """The cap on `spent`. Set it to go on after a SpendingCapError."""
        return self._account.cap

    @max_cost.setter
    def max_cost(self, cap: float | None) -> None:
        cap = check_value("max_cost", cap, NonNegative | None)
        if cap is not None and self.config["prices"] is None:
            raise ConfigError(
                f"A spending cap of {cap:g}, from max_cost or {CAP_VARIABLE}, cannot be kept "
                "without prices. Give prices.input and prices.output, for a million tokens."
            )
        self._account.cap = self.config["max_cost"] = cap

    @property
    def spent(self) -> float:
        """`usage.cost`, plus the worst cost of each request that may have been billed unseen."""
        return self._account.spent

    def complete(
        self,
        chats: Sequence[Chat],
        *,
        max_tokens: int,
        temperature: float = 0.0,
        stop: Sequence[str] = (),
        seeds: Sequence[int] | None = None,
    ) -> list[str]:
        length = check_value("max_tokens", max_tokens, Count) + self.config["reasoning_tokens"]
        temperature = check_value("temperature", temperature, NonNegative)
        stop = check_stops(stop)
        if not all(chat and chat[-1].role == "user" for chat in chats):
            raise ConfigError("A chat does not end with the user's message. Add one to reply to.")
        requests = [
            Request(chat, length, temperature, stop, seed)
            for chat, seed in zip(chats, self._seeds(seeds, len(chats), temperature), strict=True)
        ]
        if not requests:
            return []
        loop, dispatcher = self._opened()
        salvaged = dispatcher.salvaged
        replies = loop.run(lambda: dispatcher.answer_all(requests))
        if dispatcher.salvaged > salvaged:
            _warn("A reply was not valid UTF-8. What the server quoted of it is used, uncounted.")
        return replies

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "unconfirmed_cost": self._account.unconfirmed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        unconfirmed = check_value("unconfirmed_cost", state["unconfirmed_cost"], NonNegative)
        super().load_state_dict(state)
        self._account.unconfirmed = unconfirmed

    def close(self) -> None:
        if self._open is not None:
            self._open[0].close()
            self._open = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_open": None}  # a copy takes neither the thread nor the key

    def _seeds(self, seeds: Sequence[int] | None, n: int, temperature: float) -> list[int | None]:
        if seeds is None:
            return [None] * n
        if len(seeds) != n:
            raise ConfigError(f"There are {len(seeds)} seeds for {n} chats. Give one for each.")
        if temperature and not self._wire.seed_field and "seed" not in self.config["omit"]:
            _warn(f"{self._endpoint.url} takes no seed, so its samples cannot be repeated.")
        return [int(seed) % 2**31 for seed in seeds]  # a range that every server takes

    def _opened(self) -> tuple[BackgroundLoop, Dispatcher]:
        with _OPENING:
            if self._open is None or not self._open[0].is_running:
                options = self.config
                names = {"stop": ("stop", "stop_sequences"), "seed": ("seed", "random_seed")}
                omitted = [field for name in options["omit"] for field in names.get(name, [name])]
                extra = {**(options["extra_body"] or {}), **dict.fromkeys(omitted)}
                connection = Connection(
                    self._wire, self._endpoint, options["model"], options["timeout"], extra
                )
                limits = {name: options[name] for name in ("max_concurrent", "retries", "max_wait")}
                loop = BackgroundLoop(cleanup=connection.close)
                weakref.finalize(self, loop.close)
                self._open = loop, Dispatcher(connection, self._account, **limits)
            return self._open


def _checked_body(body: Any) -> dict[str, Any]:
    try:
        copy = json.loads(json.dumps({**body}, allow_nan=False))
    except (TypeError, ValueError):
        raise ConfigError(
            "extra_body is not a table of JSON values. Write it like {top_p=0.9}."
        ) from None
    if re.search(r'(api[_-]?key|authorization)\w*":', json.dumps(copy), re.IGNORECASE):
        raise ConfigError(
            "extra_body has a key, which would be saved in checkpoints. Use api_key_env."
        )
    if taken := sorted(_OWN_FIELDS & set(copy)):
        raise ConfigError(f"extra_body has {taken[0]!r}, which the backbone decides. Remove it.")
    return copy


def _warn(message: str) -> None:
    warnings.warn(message, RlkitWarning, stacklevel=3)
