"""Memories that last for one episode of one environment."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves
from rlkit.common.errors import CheckpointError, ConfigError
from rlkit.common.transitions import Transitions

_PIECE = 128  # rows that are scored together, which costs their number squared


class Episodes:
    """Keeps one array for each environment's episode. A subclass gives `begin` and `extend`."""

    def __init__(self, num_envs: int) -> None:
        self.kept = [np.zeros(0)] * num_envs  # replaced, never written to
        self._over = [True] * num_envs

    def begin(self, env: int, start: np.ndarray) -> None:
        """Starts the env's memory again from one state, (1, width)."""
        raise NotImplementedError

    def extend(self, env: int, states: np.ndarray) -> np.ndarray:
        """Adds the episode's next states, and scores each against those before it."""
        raise NotImplementedError

    def visit(self, rows: Transitions, describe: Callable[[Leaves], np.ndarray]) -> np.ndarray:
        """The score of each row's `next_obs`. `describe` makes states of observations."""
        pieces = list(self._pieces(rows))
        states = describe(rows.next_obs)
        firsts = [index[0] for _, index, begins in pieces if begins]
        starts = iter(describe([leaf[firsts] for leaf in rows.obs]) if firsts else ())
        scores = []
        for env, index, begins in pieces:
            if begins:
                self.begin(env, next(starts)[None])
            scores.append(self.extend(env, states[index]))
        order = np.concatenate([index for _, index, _ in pieces])
        return np.concatenate(scores)[order.argsort()]

    def state_dict(self) -> dict[str, Any]:
        return {"kept": list(self.kept), "over": list(self._over)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if len(state["kept"]) == len(self.kept):  # other envs have episodes of their own
            kept, over = list(map(np.array, state["kept"])), list(map(bool, state["over"]))
            if any(own.ndim != 2 and not ended for own, ended in zip(kept, over, strict=True)):
                raise CheckpointError("An episode's memory is not a table. Load an undamaged one.")
            self.kept, self._over = kept, over

    def _pieces(self, rows: Transitions) -> Iterator[tuple[int, list[int], bool]]:
        """Runs of one episode's rows: the env, the row numbers, and whether they begin it."""
        if rows.env.max() >= len(self.kept):
            raise ConfigError(
                f"A row comes from env {rows.env.max()}, but the reward was built with "
                f"num_envs={len(self.kept)}. Build it with the number of envs that it watches."
            )
        open_: dict[int, tuple[int, list[int], bool]] = {}
        ends = rows.terminated | rows.truncated
        columns = zip(rows.env.tolist(), rows.first.tolist(), ends.tolist(), strict=True)
        for row, (env, first, ended) in enumerate(columns):
            begins, self._over[env] = first or self._over[env], ended
            if env in open_ and (begins or len(open_[env][1]) == _PIECE):
                yield open_.pop(env)
            open_.setdefault(env, (env, [], begins))[1].append(row)
        yield from open_.values()


class Visits(Episodes):
    """Keeps the episode's latest `capacity` states themselves."""

    def __init__(self, num_envs: int, capacity: int) -> None:
        super().__init__(num_envs)
        self.capacity = capacity

    def begin(self, env: int, start: np.ndarray) -> None:
        self.kept[env] = start.copy()

    def append(self, env: int, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Adds states. Returns those kept and new, and which of them each new one remembers."""
        known = np.concatenate([self.kept[env], states])
        self.kept[env] = known[-self.capacity :]
        age = np.arange(len(known) - len(states), len(known))[:, None] - np.arange(len(known))
        return known, (age > 0) & (age <= self.capacity)
