"""Steps environments in worker processes, with the same results as in this one."""

import os
import pickle
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import CheckpointError, ConfigError, EnvError, RlkitError
from rlkit.common.transitions import Transitions
from rlkit.env import EnvSource
from rlkit.env.makers import portable
from rlkit.rollout.processes import Worker, gather, stop
from rlkit.rollout.reader import Reader, mask_comes_and_goes
from rlkit.rollout.shared import SharedStep, anonymous_file, copy_rows
from rlkit.rollout.stepper import Episode, Resumed, Stepper
from rlkit.rollout.worker import Job

_STEP, _SAVE = pickle.dumps(("step",)), pickle.dumps(("save",))
_SLOW_WORK = 600.0  # the least seconds allowed for making envs, and for replaying episodes


def check_workers(source: EnvSource, num_workers: int) -> None:
    """Refuses a number of workers that cannot take effect."""
    if source.maker is None:
        problem = f"{source.name} is already made, in this process. Pass an id or a function"
    elif num_workers > source.num_envs:
        problem = f"there are only {source.num_envs} envs. Use fewer workers or raise num_envs"
    elif os.name != "posix":
        problem = "workers need Linux or macOS. Pass a gymnasium.vector.AsyncVectorEnv"
    else:
        return
    raise ConfigError(f"num_workers={num_workers} cannot take effect: {problem}.")


class WorkerStepper(Stepper):
    """Splits the envs evenly over processes. A failure stops them all, until the next `start`."""

    def __init__(self, source: EnvSource, num_workers: int, timeout: float) -> None:
        self._job = _job(source)
        source.close()  # the probe is of no use here
        self._count, self._timeout = source.num_envs, timeout
        edges = [self._count * i // num_workers for i in range(num_workers + 1)]
        self._shares = list(map(slice, edges, edges[1:]))
        self._index = np.arange(self._count, dtype=np.int64)
        self._workers: list[Worker] = []
        self._owner = os.getpid()

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        if not self._workers:
            self._launch()
        orders = [pickle.dumps(("start", seed, saved and saved[rows])) for rows in self._shares]
        replies = self._ask(orders, max(self._timeout, _SLOW_WORK if saved else 0))
        resumed, masked = Resumed(), replies[0][1]
        for worker, (part, has_masks) in zip(self._workers, replies, strict=True):
            if has_masks != masked:
                self.close()
                raise EnvError(f"{worker.name}: {mask_comes_and_goes(has_masks)}")
            resumed.restarted |= part.restarted
            resumed.doubts |= part.doubts
        shared = self._shared
        self.obs, self.first = [leaf.copy() for leaf in shared.obs], shared.first.copy()
        self.mask = shared.mask.copy() if masked else None
        return resumed

    def step(
        self, action: Leaves, extras: dict[str, np.ndarray], episodes: list[Episode]
    ) -> Transitions:
        copy_rows(self._shared.action, action)
        replies = self._ask([_STEP] * len(self._workers), self._timeout)
        shared = self._shared
        rows = Transitions(
            self.obs,
            action,
            shared.reward.copy(),
            [leaf.copy() for leaf in shared.next_obs],
            shared.terminated.copy(),
            shared.truncated.copy(),
            self._index,
            self.first,
            self.mask,
            None if self.mask is None else shared.next_mask.copy(),
            extras,
        )
        self.obs, self.mask = rows.next_obs, rows.next_mask
        self.first = new = rows.terminated | rows.truncated
        if any(replies):
            self.obs = [leaf.copy() for leaf in self.obs]
            copy_rows(self.obs, shared.obs, new)
            if self.mask is not None:
                self.mask = np.where(new[:, None], shared.mask, self.mask)
            episodes += [episode for ended in replies for episode in ended]
        return rows

    def save(self) -> list[Any]:
        replies = self._ask([_SAVE] * len(self._workers), self._timeout)
        return [saved for share in replies for saved in share]

    def close(self) -> None:
        if os.getpid() == self._owner:  # a fork's copy must leave the workers alone
            stop(self._workers)
            vars(self).pop("_shared", None)

    def _launch(self) -> None:
        job, file = self._job, anonymous_file()
        try:
            reader = Reader(job.observation_space, job.action_space)
            self._shared = SharedStep(file, reader, self._count)
            for index, rows in enumerate(self._shares):
                self._workers.append(Worker(index, rows, file))
            orders = [cloudpickle.dumps(("open", job, rows)) for rows in self._shares]
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise EnvError(f"Workers cannot be started: {error}. Use fewer.") from error
            raise
        finally:
            os.close(file)
        self._ask(orders, max(self._timeout, _SLOW_WORK))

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


def _job(source: EnvSource) -> Job:
    try:
        maker = cloudpickle.dumps(source.maker)
    except Exception as error:
        raise ConfigError(
            f"{source.name} cannot be sent to a worker: {error}. Create such objects inside the "
            "function that makes the env, or use num_workers=0."
        ) from error
    return Job(maker, _specs(), source.observation_space, source.action_space, source.num_envs)


def _specs() -> list[tuple[bytes, bytes | None]]:
    """The ids registered in this process, for a function that calls `gym.make` in a worker."""
    specs = []
    for spec in gym.registry.values():
        with suppress(Exception):  # an id that cannot be sent matters only if it is used
            entry_point = portable(spec).entry_point
            deferred = cloudpickle.dumps(entry_point) if callable(entry_point) else None
            named = None if deferred else entry_point
            bare = replace(spec, entry_point=named, vector_entry_point=None)
            specs.append((cloudpickle.dumps(bare), deferred))
    return specs
