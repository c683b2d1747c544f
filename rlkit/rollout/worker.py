"""The program that runs in a worker process: a `SerialStepper` that takes orders."""

import os
import pickle
import signal
import threading
import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import gymnasium as gym

from rlkit.common.errors import EnvError, RlkitError
from rlkit.env.source import check_spaces
from rlkit.rollout.reader import Reader
from rlkit.rollout.serial import SerialStepper
from rlkit.rollout.shared import SharedStep, copy_rows
from rlkit.rollout.stepper import Episode, Resumed

#: Seconds that envs get to close before their process is killed.
GRACE = 2.0


@dataclass(frozen=True)
class Job:
    """What all workers are told. Bytes are pickles from the parent process, never from a file."""

    maker: bytes
    specs: list[tuple[bytes, bytes | None]]  # each registered spec, and its callable entry point
    observation_space: gym.Space
    action_space: gym.Space
    num_envs: int


class _Servant:
    """Its public methods are the orders."""

    def __init__(self, file: int) -> None:
        self._file = file
        self._stepper: SerialStepper

    def open(self, job: Job, rows: slice) -> None:
        _register(job.specs)
        envs = pickle.loads(job.maker).several(rows.stop - rows.start, [])
        for index, env in enumerate(envs, rows.start):
            check_spaces(env, index, job.observation_space, job.action_space)
        reader = Reader(job.observation_space, job.action_space)
        self._shared = SharedStep(self._file, reader, job.num_envs, rows)
        self._stepper = SerialStepper(envs, reader, owned=True, offset=rows.start)

    def start(self, seed: int, saved: list[Any] | None) -> tuple[Resumed, bool]:
        resumed = self._stepper.start(seed, saved)
        self._shared.first[:] = self._stepper.first
        self._publish(slice(None))
        return resumed, self._stepper.mask is not None

    def step(self) -> list[Episode]:
        shared = self._shared
        episodes: list[Episode] = []
        rows = self._stepper.step(shared.action, {}, episodes)
        copy_rows(shared.next_obs, rows.next_obs)
        shared.reward[:] = rows.reward
        shared.terminated[:], shared.truncated[:] = rows.terminated, rows.truncated
        if rows.next_mask is not None:
            shared.next_mask[:] = rows.next_mask
        if episodes:
            self._publish(self._stepper.first)
        return episodes

    def save(self) -> list[Any]:
        return self._stepper.save()

    def close(self) -> None:
        if hasattr(self, "_stepper"):
            self._stepper.close()

    def _publish(self, rows: Any) -> None:
        copy_rows(self._shared.obs, self._stepper.obs, rows)
        if self._stepper.mask is not None:
            self._shared.mask[rows] = self._stepper.mask[rows]


def main(parent: int, socket: int, file: int) -> None:
    """Answers each order with its result or an RlkitError, until the parent hangs up."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent may want to save first
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    os.set_inheritable(socket, False)
    os.set_inheritable(file, False)
    servant, connection = _Servant(file), Connection(socket)
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                reply = _obey(servant, connection.recv_bytes())
                connection.send_bytes(pickle.dumps(reply))
    finally:
        servant.close()


def _obey(servant: _Servant, message: bytes) -> Any:
    try:
        order, *arguments = pickle.loads(message)
        return getattr(servant, order)(*arguments)
    except RlkitError as error:
        fault, cause = error, error.__cause__
    except Exception as error:
        fault, cause = EnvError(f"{type(error).__name__}: {error}"), error
    if cause is not None:
        fault.add_note("In the worker:\n" + "".join(traceback.format_exception(cause)).rstrip())
    return fault


def _follow(parent: int) -> None:
    """Ends this process and its children once the parent is gone, even if an env hangs."""
    while os.getppid() == parent:
        time.sleep(0.25)
    time.sleep(GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)


def _register(specs: list[tuple[bytes, bytes | None]]) -> None:
    """Adds the parent's ids. Their entry points are unpickled only if used: one may need torch."""
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    for pickled, entry_point in specs:
        with suppress(Exception):  # if the id is needed after all, making it names it
            spec = pickle.loads(pickled)
            if entry_point is not None:
                spec = replace(spec, entry_point=partial(_create, entry_point))
            gym.registry[spec.id] = spec


def _create(entry_point: bytes, /, **kwargs: Any) -> Any:
    return pickle.loads(entry_point)(**kwargs)
