"""The worker processes that hold a collector's environments."""

import os
import pickle
from collections.abc import Sequence
from typing import Any, ClassVar

import cloudpickle

from rlkit.common.errors import CheckpointError, ConfigError, EnvError, RlkitError
from rlkit.env import EnvSource
from rlkit.env.portable_ids import packed_ids
from rlkit.rollout.base import warn
from rlkit.rollout.processes import Worker, gather, stop
from rlkit.rollout.reader import Reader, mask_comes_and_goes
from rlkit.rollout.shared import SharedStep, anonymous_file
from rlkit.rollout.shares import share_out
from rlkit.rollout.stepper import EnvGroup, Resumed
from rlkit.rollout.worker import Job

_SAVE = pickle.dumps(("save",))
SLOW_WORK = 600.0  # the least seconds allowed for making envs, and for replaying episodes


def check_workers(source: EnvSource, num_workers: int) -> None:
    """Refuses a number of workers that cannot take effect."""
    if source.makers() is None:
        problem = _already_made(source)
    elif num_workers > source.num_envs:
        problem = f"there are only {source.num_envs} envs. Use fewer workers or raise num_envs"
    elif os.name != "posix":
        problem = "workers need Linux or macOS. Pass a gymnasium.vector.AsyncVectorEnv"
    else:
        return
    raise ConfigError(f"num_workers={num_workers} cannot take effect: {problem}.")


def check_schedulable(source: EnvSource, num_workers: int) -> None:
    """Refuses envs that cannot go to the workers that a scheduler needs."""
    if source.makers() is None:
        problem = _already_made(source)
    elif os.name != "posix":
        problem = "those need Linux or macOS. Train on one of them"
    else:
        check_workers(source, num_workers)
        _pickled_makers(source, "use scheduler=None")
        return
    raise ConfigError(
        f"A scheduler runs envs in worker processes, but {problem}, or use scheduler=None."
    )


class WorkerPool(EnvGroup):
    """Splits the envs evenly over processes. A failure stops them all, until the next `start`."""

    apart: ClassVar[bool] = False  # whether each env steps on its own

    def __init__(self, source: EnvSource, num_workers: int, timeout: float) -> None:
        makers = _pickled_makers(source, "use num_workers=0")
        spaces = source.observation_space, source.action_space
        self._job = Job(makers, packed_ids(), *spaces, source.num_envs, self.apart)
        if source.maker is None:
            warn(
                f"Workers run new copies of {source.name}. The object that you passed is not "
                "stepped, and changes made to it do not reach them. Pass an id or a function "
                "instead or, to step the object, use scheduler=None and num_workers=0."
            )
        source.close()  # the probe is of no use here
        self._count, self._timeout = source.num_envs, timeout
        self._shares = share_out(self._count, num_workers)
        self._workers: list[Worker] = []
        self._owner = os.getpid()

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        if not self._workers:
            self._launch()
        orders = [pickle.dumps(("start", seed, saved and saved[rows])) for rows in self._shares]
        replies = self._ask(orders, max(self._timeout, SLOW_WORK if saved else 0))
        resumed, masked = Resumed(), replies[0][1]
        for worker, (part, has_masks) in zip(self._workers, replies, strict=True):
            if has_masks != masked:
                self.close()
                raise EnvError(f"{worker.name}: {mask_comes_and_goes(has_masks)}")
            resumed.restarted |= part.restarted
            resumed.doubts |= part.doubts
        self.mask = self._shared.mask.copy() if masked else None
        return resumed

    def save(self) -> list[Any]:
        replies = self._ask([_SAVE] * len(self._workers), self._timeout)
        return [saved for share in replies for saved in share]

    def close(self) -> None:
        if os.getpid() == self._owner:  # a fork's copy must leave the workers alone
            try:
                stop(self._workers)
            finally:
                vars(self).pop("_shared", None)
                if "_file" in vars(self):
                    os.close(vars(self).pop("_file"))

    def pids(self) -> list[int]:
        return [worker.pid for worker in self._workers]

    def _launch(self) -> None:
        job = self._job
        try:
            self._file = anonymous_file()
            reader = Reader(job.observation_space, job.action_space)
            self._shared = SharedStep(self._file, reader, self._count)
            for index in range(len(self._shares)):
                self._workers.append(self._spawn(index))
            orders = [cloudpickle.dumps(("open", job, rows)) for rows in self._shares]
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise _cannot_start(error) from error
            raise
        self._ask(orders, max(self._timeout, SLOW_WORK))

    def _spawn(self, index: int) -> Worker:
        try:
            return Worker(index, self._shares[index], self._file)
        except OSError as error:
            raise _cannot_start(error) from error

    def _ask(self, orders: Sequence[bytes], timeout: float) -> list[Any]:
        try:
            for worker, order in zip(self._workers, orders, strict=True):
                worker.send(order)
            replies = gather(self._workers, timeout)
        except BaseException:  # answers may be half read, so these workers cannot be used again
            self.close()
            raise
        for reply in replies:
            if isinstance(reply, RlkitError):
                if not isinstance(reply, CheckpointError):
                    self.close()
                raise reply
        return replies


def _already_made(source: EnvSource) -> str:
    return (
        f"{source.name} is already made, and cannot be made again faithfully. Pass an id or a "
        "function that makes one env"
    )


def _cannot_start(error: OSError) -> EnvError:
    return EnvError(f"Workers cannot be started: {error}. Use fewer, with num_workers.")


def _pickled_makers(source: EnvSource, otherwise: str) -> bytes:
    try:
        return cloudpickle.dumps(source.makers())
    except Exception as error:
        raise ConfigError(
            f"{source.name} cannot be sent to a worker: {error}. Create such objects inside the "
            f"function that makes the env, or {otherwise}."
        ) from error
