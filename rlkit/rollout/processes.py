"""Starts worker processes, talks to them within a time limit, and leaves none behind."""

import json
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rlkit.common.errors import EnvError, RlkitError
from rlkit.rollout.channel import Channel
from rlkit.rollout.shares import in_words
from rlkit.rollout.worker import GRACE

# A new interpreter that never imports the user's script, which therefore needs no guard.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); numbers = sys.argv[2:]; "
    "del sys.argv[1:]; from {} import main; main(*map(int, numbers))"
)
LONGEST_POLL = 3600.0  # seconds; poll takes its milliseconds as a C int


def command_for(module: str, *numbers: int) -> list[str]:
    """Calls the module's `main(*numbers)`, with this process's import path."""
    path = json.dumps([os.fspath(entry) for entry in sys.path])
    return [sys.executable, "-P", "-c", _PROGRAM.format(module), path, *map(str, numbers)]


class Worker:
    """A process that steps the envs in `rows`. It has its own session, out of Ctrl-C's reach."""

    def __init__(self, index: int, rows: slice, file: int) -> None:
        self.rows = rows
        self.name = f"Worker {index} ({in_words(rows)})"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            numbers = os.getpid(), theirs.fileno(), file
            self._process = subprocess.Popen(
                command_for("rlkit.rollout.worker", *numbers),
                stdin=subprocess.DEVNULL,
                pass_fds=numbers[1:],
                start_new_session=True,
            )
            self.channel = Channel(socket.socket(fileno=ours.detach()))
        self.pid = self._process.pid

    def fileno(self) -> int:
        return self.channel.socket.fileno()

    def send(self, order: bytes) -> None:
        try:
            self.channel.send(order)
        except OSError:
            raise self._lost() from None

    def receive(self) -> Any:
        """The answer to the last order. An RlkitError is returned, with this worker's name."""
        try:
            reply = pickle.loads(self.channel.receive())
        except (EOFError, OSError):
            raise self._lost() from None
        if isinstance(reply, RlkitError):
            reply.args = (f"{self.name}: {reply}",)
        return reply

    def hang_up(self) -> None:
        """Tells the worker to close its envs and exit, even if a fork holds this socket too."""
        with suppress(OSError):
            self.channel.socket.shutdown(socket.SHUT_RDWR)
        self.channel.socket.close()

    def reap(self, patience: float) -> None:
        """Waits for the process to exit, or else kills it and its children."""
        try:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(patience)
        finally:
            if self._process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()

    def fate(self) -> str:
        """How the process ended, once it has hung up."""
        self.reap(GRACE)
        code = self._process.returncode
        if code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"

    def _lost(self) -> EnvError:
        advice = "To debug its env, use num_workers=0 and no scheduler."
        return EnvError(f"{self.name} {self.fate()}. {advice}")


def gather(workers: Sequence[Worker], timeout: float) -> list[Any]:
    """Every worker's answer. An EnvError is raised as soon as it is known."""
    poller, pending = select.poll(), {worker.fileno(): worker for worker in workers}
    for descriptor in pending:
        poller.register(descriptor, select.POLLIN)
    replies, deadline = {}, time.monotonic() + timeout
    while pending:
        left = max(deadline - time.monotonic(), 0)
        ready = poller.poll(1000 * min(left, LONGEST_POLL))
        if not ready and not left:
            for worker in pending.values():
                worker.reap(0)
            names = ", ".join(worker.name for worker in pending.values())
            raise EnvError(
                f"{names} gave no answer in {timeout:g} s and was stopped. If the env is only "
                "slow, raise the timeout."
            )
        for descriptor, _ in ready:
            poller.unregister(descriptor)
            worker = pending.pop(descriptor)
            replies[worker] = reply = worker.receive()
            if isinstance(reply, EnvError):
                raise reply
    return [replies[worker] for worker in workers]


def stop(workers: list[Worker]) -> None:
    """Ends and removes every worker, whatever it is doing."""
    deadline = time.monotonic() + GRACE
    for worker in workers:
        worker.hang_up()
    while workers:
        workers[-1].reap(max(deadline - time.monotonic(), 0))
        workers.pop()
