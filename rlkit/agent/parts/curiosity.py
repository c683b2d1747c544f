"""Adds a reward module's bonus to the rewards that an agent learns from.

Storages keep the environment's own rewards. The bonus is found anew whenever a row is learned
from, so it follows the module's networks and weight, and leaves when the module does.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit.common.batch import Batch
from rlkit.common.network import to_tensor
from rlkit.common.transitions import Transitions
from rlkit.xploit.planner.history import History, spans, starts_of
from rlkit.xploit.storage import Replay, Storage
from rlkit.xploit.storage.base import Runs
from rlkit.xplore.reward import IntrinsicReward


class Curiosity:
    """With `alone`, the bonus takes the place of the environment's reward."""

    def __init__(self, module: IntrinsicReward, alone: bool) -> None:
        self.module, self._alone = module, alone
        self.notes = Notes(module.note_width)

    def watch(self, rows: Transitions, storage: Storage) -> Transitions:
        """The rows that were stored last, with the rewards to learn from."""
        bonus, notes = self.module.watch(rows)
        if isinstance(storage, Replay) and notes.size:
            index = storage.newest(len(rows))
            self.notes.write(index, notes[-len(index) :], held=len(storage))
        return replace(rows, reward=self._total(rows.reward, bonus))

    def recall(self, runs: Runs) -> Transitions:
        """Replayed rows, with the rewards to learn from."""
        return replace(runs.rows, reward=self._total(runs.rows.reward, self._bonus(runs)))

    def add_to(self, batch: Batch, replay: Replay) -> None:
        """Puts the bonus in a batch's n-step rewards, and lets the module learn from its rows."""
        device, steps = replay.context.device, replay.inherited.get("n_step", 1)
        runs = replay.runs(batch.index.numpy(force=True), 0, steps - 1)
        lengths, bonus = runs.after + 1, self._bonus(runs)
        gamma = replay.inherited.get("gamma", replay.context.options["gamma"])
        step = spans(np.zeros_like(lengths), lengths)
        discounted = bonus * gamma**step
        if batch.steps is not None:
            discounted *= step < batch.steps.repeat(lengths)
        starts = starts_of(lengths)
        summed = np.add.reduceat(discounted, starts).astype(np.float32)
        batch.reward = self._total(batch.reward, to_tensor(summed, device))
        if isinstance(history := batch.obs, History):  # its planner learns the first step's reward
            history.reward = self._total(history.reward, to_tensor(bonus[starts], device))
        self.module.learn(runs.rows if steps == 1 else runs.rows[starts])

    def _bonus(self, runs: Runs) -> np.ndarray:
        return self.module.bonus(runs.rows, self.notes.read(runs.index))

    def _total(self, reward: Any, bonus: Any) -> Any:
        return bonus if self._alone else reward + bonus


class Notes:
    """What a module noted about each row of a replay as it was collected, or else zeros."""

    def __init__(self, width: int) -> None:
        self._index, self._values = np.full(1, -1), np.zeros((1, width), np.float32)

    def write(self, index: np.ndarray, values: np.ndarray, held: int) -> None:
        """`held` is the replay's length. The notes of older rows may be forgotten."""
        if held > len(self._index):
            self._rebuild(*self._known(), size=2 * held)
        place = index % len(self._index)
        self._index[place], self._values[place] = index, values

    def read(self, index: np.ndarray) -> np.ndarray:
        place = index % len(self._index)
        return self._values[place] * (self._index[place] == index)[:, None]

    def follow(self, old: Storage, new: Storage) -> None:
        """Renames the rows after a replay's contents have moved into another storage."""
        index, values = self._known()
        if isinstance(old, Replay) and isinstance(new, Replay) and len(old):
            index = index + new.newest(1)[0] - old.newest(1)[0]
            self._rebuild(index[index >= 0], values[index >= 0], len(self._index))
        else:
            self._rebuild(index[:0], values[:0], 1)

    def state_dict(self) -> dict[str, Any]:
        index, values = self._known()
        return {"index": index, "values": values, "size": len(self._index)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rebuild(state["index"], state["values"], int(state["size"]))

    def _known(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have notes, among as many of the newest as there are places."""
        known = self._index > max(self._index.max() - len(self._index), -1)
        return self._index[known], self._values[known]

    def _rebuild(self, index: np.ndarray, values: np.ndarray, size: int) -> None:
        self._index = np.full(size, -1)
        self._values = np.zeros((size, self._values.shape[1]), np.float32)
        self.write(index, values, size)
