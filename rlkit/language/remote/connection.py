"""One try at one request, through an official client."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rlkit.common.errors import BackboneError, require
from rlkit.language.remote import faults
from rlkit.language.remote.endpoint import Endpoint
from rlkit.language.remote.faults import Fault
from rlkit.language.remote.messages import Reply, Request
from rlkit.language.remote.wire import Wire

_CONNECT_TIMEOUT = 10.0  # seconds


class Connection:
    def __init__(
        self, wire: Wire, endpoint: Endpoint, model: str, timeout: float, extra: Mapping[str, Any]
    ) -> None:
        self.wire, self.endpoint, self.model = wire, endpoint, model
        self.timeout, self.extra = timeout, extra
        self._credentials = endpoint.credentials()
        self._sdk = sdk = require(wire.package, "remote")
        self._client = wire.client(
            sdk,
            base_url=endpoint.url,
            api_key="none",  # or the client would look for one; `sign` adds ours
            max_retries=0,
            timeout=sdk.Timeout(None, connect=_CONNECT_TIMEOUT),
            http_client=sdk.DefaultAsyncHttpxClient(
                follow_redirects=False,
                trust_env=not endpoint.is_loopback,  # a proxy's loopback is not ours
                event_hooks={"request": [self._credentials.sign]},
            ),
        )

    async def send(self, request: Request) -> Reply | Fault:
        """A fault is returned, so that no error is chained to the client's, which holds the key."""
        outcome = await self._exchange(request)
        if isinstance(outcome, Fault):
            return replace(outcome, said=self._credentials.scrubbed(outcome.said))
        return outcome

    async def _exchange(self, request: Request) -> Reply | Fault:
        fields = {**self.wire.fields(request), **self.extra}
        fields = {name: value for name, value in fields.items() if value is not None}
        try:
            # The client's own time-out is for each read, so a trickle would never reach it.
            async with asyncio.timeout(self.timeout):
                response = (await self.wire.post(self._client, self.model, fields)).http_response
        except TimeoutError:
            return faults.slow(self.timeout)
        except self._sdk.APIStatusError as error:
            return faults.refused(error.response, self.model, self.endpoint.key_env)
        except self._sdk.APIConnectionError as error:
            return faults.disconnected(error.__cause__ or error)
        try:
            return self.wire.read(response.json())
        except (ValueError, LookupError, TypeError, AttributeError):
            return faults.malformed(response.text)

    def error(self, fault: Fault, tries: int) -> BackboneError:
        said = "".join(c if c.isprintable() else " " for c in fault.said[:2000])
        said = " ".join(said.split())[:300].rstrip(".")
        return BackboneError(
            f"The server at {self.endpoint.url} {fault.problem}"
            + (f", after {tries} tries" if tries > 1 else "")
            + (f": {said}. " if said else ". ")
            + fault.advice
        )

    async def close(self) -> None:
        await self._client.close()
