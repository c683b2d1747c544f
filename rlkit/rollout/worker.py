"""The program that runs in a worker process: `SerialStepper`s that take orders."""

import os
import pickle
import signal
import socket
import time
import traceback
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from rlkit.common.errors import EnvError, RlkitError
from rlkit.common.orphans import when_orphaned
from rlkit.env.portable_ids import register_ids
from rlkit.env.source import check_spaces
from rlkit.rollout.channel import Channel
from rlkit.rollout.reader import Reader
from rlkit.rollout.records import pack
from rlkit.rollout.serial import SerialStepper
from rlkit.rollout.shared import SharedStep, copy_rows
from rlkit.rollout.stepper import Episode, Resumed

#: Seconds that envs get to close before their process is killed.
GRACE = 2.0
_PROMPT = 0.0005  # seconds of stepping after which results go back without waiting for the rest

#: A finished step: its env, seconds, reward, number in its episode, and the episode if it ended.
Done = tuple[int, float, float, int, Episode | None]


@dataclass(frozen=True)
class Job:
    """What all workers are told. Bytes are pickles from the parent process, never from a file."""

    makers: bytes
    specs: list[tuple[bytes, bytes | None]]  # each registered spec, and its callable entry point
    observation_space: gym.Space
    action_space: gym.Space
    num_envs: int
    apart: bool  # whether each env steps on its own


class _Servant:
    """Its public methods are the orders."""

    def __init__(self, file: int, channel: Channel) -> None:
        self._file, self._channel = file, channel
        self._steppers: list[tuple[slice, SerialStepper]] = []  # each with its rows among ours

    def open(self, job: Job, rows: slice) -> None:
        register_ids(job.specs)
        envs: list[gym.Env] = []
        for maker in pickle.loads(job.makers)[rows]:
            maker.several(len(envs) + 1, envs)
        for index, env in enumerate(envs, rows.start):
            check_spaces(env, index, job.observation_space, job.action_space)
        reader = Reader(job.observation_space, job.action_space)
        self._shared = SharedStep(self._file, reader, job.num_envs, rows)
        self._offset, size = rows.start, 1 if job.apart else len(envs)
        for row in range(0, len(envs), size):
            own = slice(row, row + size)
            stepper = SerialStepper(envs[own], reader, owned=True, offset=rows.start + row)
            self._steppers.append((own, stepper))

    def start(self, seed: int, saved: list[Any] | None) -> tuple[Resumed, bool]:
        resumed = Resumed()
        for rows, stepper in self._steppers:
            part = stepper.start(seed, saved and saved[rows])
            resumed.restarted |= part.restarted
            resumed.doubts |= part.doubts
            self._publish(rows, stepper)
        return resumed, stepper.mask is not None

    def step(self) -> list[Episode]:
        """Steps envs that go together."""
        shared, ((own, stepper),) = self._shared, self._steppers
        episodes: list[Episode] = []
        rows = stepper.step(shared.action, {}, episodes)
        copy_rows(shared.next_obs, rows.next_obs)
        shared.reward[:] = rows.reward
        shared.terminated[:], shared.truncated[:] = rows.terminated, rows.truncated
        if rows.next_mask is not None:
            shared.next_mask[:] = rows.next_mask
        if 1 in stepper.first.tobytes():
            self._publish(own, stepper)
        return episodes

    def advance(self, envs: list[int]) -> list[Done]:
        """Steps some envs that go apart. Slow ones are answered one by one."""
        shared, answered = self._shared, time.perf_counter()
        done: list[Done] = []
        for env in envs:
            if done and time.perf_counter() - answered > _PROMPT:
                self._channel.send(pickle.dumps(done))
                done, answered = [], time.perf_counter()
            own, stepper = self._steppers[env - self._offset]
            ended: list[Episode] = []
            length, began = stepper.length(0) + 1, time.perf_counter()
            row = stepper.step([leaf[own] for leaf in shared.action], {}, ended)
            seconds, record = time.perf_counter() - began, pack(row)
            shared.record[own.start].data[: len(record)] = record
            self._publish(own, stepper)
            done.append((env, seconds, row.reward.item(), length, ended[0] if ended else None))
        return done

    def save(self) -> list[Any]:
        return [saved for _, stepper in self._steppers for saved in stepper.save()]

    def close(self) -> None:
        with ExitStack() as stack:  # closes every one, even if one fails
            for _, stepper in self._steppers:
                stack.callback(stepper.close)

    def _publish(self, rows: slice, stepper: SerialStepper) -> None:
        shared = self._shared
        for target, leaf in zip(shared.obs, stepper.obs, strict=True):
            target[rows] = leaf
        shared.first[rows] = stepper.first
        if stepper.mask is not None:
            shared.mask[rows] = stepper.mask


def main(parent: int, end: int, file: int) -> None:
    """Answers each order with its result or an RlkitError, until the parent hangs up."""
    for number in (signal.SIGINT, signal.SIGTERM):  # the parent may want to save first
        signal.signal(number, lambda *_: None)
    when_orphaned(parent, _end)
    os.set_inheritable(end, False)
    os.set_inheritable(file, False)
    channel = Channel(socket.socket(fileno=end))
    servant = _Servant(file, channel)
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                reply = _obey(servant, channel.receive())
                channel.send(pickle.dumps(reply))
    finally:
        with channel.socket:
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


def _end() -> None:
    """Ends this process and its children, even if an env hangs."""
    time.sleep(GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)
