"""An event loop in a thread of its own, so that callers need none and may be inside one."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


class BackgroundLoop:
    def __init__(self, cleanup: Callable[[], Awaitable[None]]) -> None:
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(
            target=self._serve, args=(cleanup,), name="rlkit-remote", daemon=True
        )
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """False once closed, and in a forked process."""
        return self._thread.is_alive()

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """Waits for `work`. Ctrl-C cancels it, and is raised once it has unwound."""
        outcome: Future[T] = Future()
        tasks: list[asyncio.Future[T]] = []

        def report(task: asyncio.Future[T]) -> None:
            try:
                outcome.set_result(task.result())
            except BaseException as error:
                outcome.set_exception(error)

        def start() -> None:
            tasks.append(asyncio.ensure_future(work()))
            tasks[0].add_done_callback(report)

        try:
            self._loop.call_soon_threadsafe(start)
            while not outcome.done():
                wait([outcome], timeout=0.1)  # an endless wait can miss a signal
        except BaseException:
            self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
            wait([outcome], timeout=5)
            raise
        return outcome.result()

    def close(self) -> None:
        if self.is_running:
            self._loop.call_soon_threadsafe(self._closing.set)
            if threading.current_thread() is not self._thread:  # the collector can run anywhere
                self._thread.join(timeout=5)

    def _serve(self, cleanup: Callable[[], Awaitable[None]]) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())
            self._loop.run_until_complete(cleanup())
