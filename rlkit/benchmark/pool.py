"""Makes calls in parallel processes. A call that crashes or hangs costs only itself."""

import os
import pickle
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from rlkit.benchmark.needs import Needs
from rlkit.benchmark.worker import Outcome
from rlkit.common.errors import ConfigError
from rlkit.common.machine import usable_cores
from rlkit.common.options import Count, Positive, check_value
from rlkit.env.registered import registrations
from rlkit.rollout.channel import Channel
from rlkit.rollout.processes import command_for
from rlkit.run.interrupts import Interrupts

_THREAD_VARIABLES = ("OMP", "MKL", "OPENBLAS", "RAYON")
TICK = 0.2  # seconds between looks at signals and deadlines
TIME_TO_SAVE = 60.0
_BLOATED = 2 * 2**30  # a worker that still holds this many bytes after a call is replaced


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    folder: Path | None = None  # its one argument, if any. On a cluster it is given a copy
    log: Path | None = None  # for what it prints, beside the folder
    needs: Needs = field(default_factory=Needs)


class Pool:
    """`jobs` processes at once, which share `threads` threads.

    Without `threads` each has one, and with neither there is a process for each CPU.
    """

    is_local = True

    def __init__(
        self, jobs: int | None = None, threads: int | None = None, timeout: float | None = None
    ) -> None:
        jobs = check_value("jobs", jobs, Count | None)
        threads = check_value("threads", threads, Count | None)
        self.timeout: float | None = check_value("timeout", timeout, Positive | None)
        self.jobs: int = jobs or threads or usable_cores()
        if threads is not None and threads < self.jobs:
            raise ConfigError(
                f"{self.jobs} jobs need a thread each, but threads is {threads}. Raise that, or "
                "run fewer jobs."
            )
        self.threads_each: int = (threads or self.jobs) // self.jobs
        self.running: dict[int, Any] = {}  # the workers, by the index of the call

    def check_room(self, needs: Iterable[tuple[str, Needs]]) -> None:
        """Names a call that could never start. On this machine, nothing is reserved."""

    def outcomes(self, calls: Sequence[Call]) -> Generator[tuple[int, Outcome], None, None]:
        """Each call's index and outcome, as it ends. Ctrl-C and SIGTERM let training save first."""
        waiting = deque(enumerate([packed(call.function) for call in calls]))
        idle, adopt = list[Worker](), registrations()
        with Interrupts() as interrupts:
            try:
                while (waiting or self.running) and interrupts.caught is None:
                    while waiting and len(self.running) < self.jobs:
                        index, function = waiting.popleft()
                        worker = idle.pop() if idle else Worker(self.threads_each, adopt, {})
                        self.running[index] = worker
                        worker.begin(function, calls[index].folder, calls[index].log)
                    ready = wait([worker.channel.socket for worker in self.running.values()], TICK)
                    for index, worker in list(self.running.items()):
                        outcome = worker.outcome(worker.channel.socket in ready, self.timeout)
                        # A signal to the whole job reaches the workers too, and is no failure.
                        if outcome is None or (outcome.error and interrupts.caught is not None):
                            continue
                        del self.running[index]
                        if outcome.error or worker.is_bloated():
                            worker.end()
                        else:
                            idle.append(worker)
                        yield index, outcome
                let_save(self.running.values())
            finally:
                for worker in (*self.running.values(), *idle):
                    worker.end()
                self.running.clear()
        interrupts.deliver()


class Worker:
    """It has its own session, out of Ctrl-C's reach. It calls `adopt` before its first call."""

    def __init__(
        self, threads: int, adopt: Callable[[], None], variables: Mapping[str, str]
    ) -> None:
        limits = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES}
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                command_for("rlkit.benchmark.worker", os.getpid(), theirs.fileno()),
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **limits, **variables},
                start_new_session=True,
            )
        self.channel, self.began = Channel(ours), 0.0
        self._adopt: bytes | None = pickle.dumps(adopt)

    def begin(self, function: bytes, folder: Path | None, log: Path | None) -> None:
        message, self._adopt = pickle.dumps((self._adopt, function, folder, log)), None
        self.began = time.monotonic()
        with suppress(OSError):  # if it has died, `outcome` says how
            self.channel.send(message)

    def outcome(self, has_spoken: bool, timeout: float | None) -> Outcome | None:
        """None while the call goes on."""
        if has_spoken:
            with suppress(EOFError, OSError):
                return pickle.loads(self.channel.receive())
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(TICK)
        if (code := self.process.poll()) is None:
            late = timeout is not None and time.monotonic() - self.began > timeout
            return Outcome(error=f"It was stopped at the limit of {timeout:g} s.") if late else None
        killed = code in (-signal.SIGKILL, -signal.SIGTERM, 128 + signal.SIGTERM)
        if code >= 0:
            return Outcome(error=f"Its process exited with status {code}.", killed=killed)
        hint = " The machine may have run out of memory." * (-code == signal.SIGKILL)
        error = f"Its process was ended by {signal.Signals(-code).name}.{hint}"
        return Outcome(error=error, killed=killed)

    def is_bloated(self) -> bool:
        try:
            return psutil.Process(self.process.pid).memory_info().rss > _BLOATED
        except psutil.Error:
            return True

    def end(self) -> None:
        """An idle one exits by itself, and so cleans up. Then it and its children are killed."""
        self.channel.socket.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(2)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def let_save(workers: Collection[Worker]) -> None:
    deadline = time.monotonic() + TIME_TO_SAVE
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        with suppress(subprocess.TimeoutExpired):
            worker.process.wait(max(deadline - time.monotonic(), 0))


def packed(function: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(function)
    except Exception as error:
        raise ConfigError(
            f"A run's settings cannot be sent to another process: {error}. In place of the "
            "object, give a function that makes it."
        ) from error
