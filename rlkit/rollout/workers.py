"""Steps environments in worker processes, with the same results as in this one."""

import pickle
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.transitions import Transitions
from rlkit.rollout.pool import WorkerPool
from rlkit.rollout.shared import copy_rows
from rlkit.rollout.stepper import Episode, Resumed, Stepper

_STEP = pickle.dumps(("step",))


class WorkerStepper(WorkerPool, Stepper):
    """Waits for every worker on each step."""

    def start(self, seed: int, saved: list[Any] | None) -> Resumed:
        resumed, shared = super().start(seed, saved), self._shared
        self.obs, self.first = [leaf.copy() for leaf in shared.obs], shared.first.copy()
        self._index = np.arange(self._count, dtype=np.int64)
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
