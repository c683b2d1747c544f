"""Holds back Ctrl-C and SIGTERM until the training loop is between steps."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

_ECHO = 0.5  # seconds; launchers pass on a signal that the process group has already had


class Interrupts:
    """Notes the first signal in `caught`. `deliver`, or a later Ctrl-C, lets it take effect."""

    def __init__(self) -> None:
        self.caught: int | None = None
        self._when, self._holding = 0.0, True
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Holds nothing back during a long wait that can be cut short without loss."""
        self._holding = False
        try:
            yield
        finally:
            self._holding = True

    def deliver(self) -> None:
        """Runs the program's own handler: by default, raises KeyboardInterrupt or SystemExit."""
        if self.caught is None:
            return
        handler = self._previous[self.caught]
        if not callable(handler):
            raise SystemExit(128 + self.caught)
        handler(self.caught, None)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.caught is None:
            self.caught, self._when = number, time.monotonic()
            if not self._holding:
                self.deliver()
        elif number == signal.SIGINT and time.monotonic() - self._when > _ECHO:
            self.caught = number
            self.deliver()
