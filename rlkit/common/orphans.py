"""Ends a process that has outlived the one that started it."""

import os
import threading
import time
from collections.abc import Callable


def when_orphaned(parent: int, end: Callable[[], object], every: float = 0.25) -> None:
    """Calls `end` in a thread of its own, within `every` seconds of the parent's death."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(every)
        end()

    threading.Thread(target=watch, daemon=True).start()
