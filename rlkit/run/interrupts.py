"""Holds back Ctrl-C and SIGTERM until the training loop is between steps."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupts:
    """Notes the first signal in `caught`. A second one, or `deliver`, lets it take its course."""

    def __init__(self) -> None:
        self.caught: int | None = None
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

    def deliver(self) -> None:
        """Runs the program's own handler: by default, raises KeyboardInterrupt or SystemExit."""
        if self.caught is None:
            return
        handler = self._previous[self.caught]
        if not callable(handler):
            raise SystemExit(128 + self.caught)
        handler(self.caught, None)

    def _note(self, number: int, frame: FrameType | None) -> None:
        again, self.caught = self.caught is not None, number
        if again:
            self.deliver()
