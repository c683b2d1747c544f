"""Drives a backbone's passes from an event loop, on a thread of their own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rlkit.common.errors import BackboneError
from rlkit.language.engine.requests import Request
from rlkit.language.local import LocalBackbone
from rlkit.xploit.scheduler import Scheduler


class Worker:
    """The thread takes jobs in order, and is given one pass at a time, so jobs go between them."""

    def __init__(self, backbone: LocalBackbone, scheduler: Scheduler) -> None:
        self._backbone, self._scheduler = backbone, scheduler
        self._thread = ThreadPoolExecutor(1, "rlkit-engine")
        self._futures: dict[Request, asyncio.Future[None]] = {}
        self._passes: asyncio.Task[None] | None = None

    def post(self, job: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        """Runs a job between passes, even if whoever waits for it is cancelled."""

        def locked() -> Any:
            with self._backbone.lock:
                return job(*args)

        return asyncio.shield(asyncio.wrap_future(self._thread.submit(locked)))

    async def serve(self, request: Request) -> Any:
        future = self._futures[request] = asyncio.get_running_loop().create_future()
        try:
            self.post(self._submit, request)
            if self._passes is None or self._passes.done():
                self._passes = asyncio.create_task(self._run())
            await future
        finally:
            if self._futures.pop(request, None) is not None:  # it was given up
                self.post(self._backbone.batcher.finish, request)
        if request.error is not None:
            raise request.error
        return request.result

    async def close(self) -> None:
        """Fails the requests under way, and returns once the thread has freed them."""
        if self._passes is not None:
            self._passes.cancel()
        self._fail(
            BackboneError("The engine was closed under a request. Await it inside the block.")
        )
        try:
            await self.post(lambda: None)
        finally:
            self._thread.shutdown(wait=False)

    async def _run(self) -> None:
        while self._futures:
            try:
                await self.post(self._step)
            except Exception as error:
                self._fail(error)
            for request in [request for request in self._futures if request.done]:
                self._wake(request)
            await asyncio.sleep(0)  # so that those who were woken can join the next pass

    def _fail(self, error: Exception) -> None:
        for request in list(self._futures):
            request.error = error
            self.post(self._backbone.batcher.finish, request)
            self._wake(request)

    def _wake(self, request: Request) -> None:
        if not (future := self._futures.pop(request)).done():
            future.set_result(None)

    def _submit(self, request: Request) -> None:
        try:
            self._backbone.batcher.submit(request, self._scheduler)
        except Exception as error:
            request.error, request.done = error, True

    def _step(self) -> None:
        self._backbone.batcher.refresh()
        self._backbone.batcher.step()
