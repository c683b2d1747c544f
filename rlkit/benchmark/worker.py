"""The process that makes a pool's calls, one after another."""

import os
import pickle
import signal
import socket
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlkit.common.errors import RlkitError
from rlkit.common.orphans import when_orphaned
from rlkit.common.secrecy import without_secrets
from rlkit.rollout.channel import Channel


@dataclass(frozen=True)
class Outcome:
    """What a call returned, or else why it failed."""

    value: Any = None
    error: str | None = None
    killed: bool = False  # from outside, so that another attempt may do better


def main(parent: int, end: int) -> None:
    # Soon, so that the run's folder is free for the next attempt.
    when_orphaned(parent, lambda: os.killpg(os.getpid(), signal.SIGKILL), every=0.05)
    os.set_inheritable(end, False)
    channel = Channel(socket.socket(fileno=end))
    with suppress(EOFError, ConnectionError):
        while True:
            prepare, call, folder, log = pickle.loads(channel.receive())
            with _printing_to(log):
                reply = _answer(prepare, call, folder)
            channel.send(reply)


def _answer(prepare: bytes | None, call: bytes, folder: Path | None) -> bytes:
    try:
        if prepare is not None:
            pickle.loads(prepare)()
        function: Callable[..., Any] = pickle.loads(call)
        return pickle.dumps(Outcome(function() if folder is None else function(folder)))
    except Exception as error:
        print(without_secrets(traceback.format_exc()), end="", file=sys.stderr)
        kind = "" if isinstance(error, RlkitError) else f"{type(error).__name__}: "
        return pickle.dumps(Outcome(error=without_secrets(f"{kind}{error}")))


@contextmanager
def _printing_to(log: Path | None) -> Iterator[None]:
    """Adds what Python or C prints to the file, which is not kept if it stays empty."""
    if log is None:
        yield
        return
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    yield
    sys.stdout.flush()
    sys.stderr.flush()
    with suppress(OSError):
        if not log.stat().st_size:
            log.unlink()
