"""How an on-policy agent cuts its rows into minibatches: singly, or in runs for a planner."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.network import to_tensor
from rlkit.common.transitions import Transitions, successors
from rlkit.xploit.actor import Actor
from rlkit.xploit.memory import Memory
from rlkit.xploit.planner.history import History, spans, starts_of

#: Row numbers, and what `actor.features` takes for those rows.
Piece = tuple[np.ndarray, Any]


class Steps:
    """Rows that stand alone."""

    def __init__(self, actor: Actor, rows: Transitions, weight: np.ndarray | None = None) -> None:
        self._actor, self._rows, self._weight = actor, rows, weight

    def pieces(self, count: int, rng: np.random.Generator | None = None) -> Iterator[Piece]:
        """The rows to learn from in `count` even pieces, shuffled if there is a generator."""
        order = rng.permutation(len(self._rows)) if rng else np.arange(len(self._rows))
        return self.covering(order, count)

    def covering(self, wanted: np.ndarray, count: int) -> Iterator[Piece]:
        """Up to `count` pieces that have the `wanted` rows among theirs."""
        for rows in np.array_split(wanted, min(count, len(wanted))) if len(wanted) else ():
            yield rows, self._actor.tensors([leaf.take(rows, 0) for leaf in self._rows.obs])

    def batches(
        self, columns: Sequence[Any], count: int, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[np.ndarray, Any, list[Any]]]:
        """`pieces`, each with its rows of `columns` as tensors. A column may be None."""
        device = self._actor.device
        for rows, obs in self.pieces(count, rng):
            yield (
                rows,
                obs,
                [c if c is None else to_tensor(c.take(rows, 0), device) for c in columns],
            )

    def after(self, rows: np.ndarray) -> Any:
        """The next observations of rows that have no successor."""
        return self._actor.tensors([leaf[rows] for leaf in self._rows.next_obs])


class Sequences(Steps):
    """Runs of up to a planner's `span` rows, each with the memory that it starts from.

    The memories come from one pass over the rows, with the weights as they are now. `carried` has
    each env's memory before its first row here, and is moved on to after its last. Higher env
    numbers start from nothing. Rows marked `lead_in` only build up the memory of those after them.
    """

    def __init__(
        self,
        actor: Actor,
        rows: Transitions,
        weight: np.ndarray | None,
        successor: np.ndarray,
        lead_in: np.ndarray,
        carried: Memory,
    ) -> None:
        super().__init__(actor, rows, weight)
        assert actor.planner is not None
        order = self._order = np.argsort(rows.env, kind="stable")
        env, lead_in = rows.env[order], lead_in[order]
        continues = np.append(False, successor[order[:-1]] >= 0)
        fresh_cut = ~continues | (lead_in != np.roll(lead_in, 1))
        place = np.arange(len(order))
        since_cut = place - np.maximum.accumulate(place * fresh_cut)
        self._starts = np.flatnonzero(since_cut % actor.planner.span == 0)
        self._lengths = np.diff(self._starts, append=len(order))
        self._learned = np.flatnonzero(~lead_in[self._starts])
        ends = order[self._starts + self._lengths - 1]
        self._ending_at = np.empty(len(order), int)
        self._ending_at[ends] = np.arange(len(ends))
        self._action = actor.action_features(rows.action)

        env, runs = env[self._starts], len(self._starts)
        self._before, self._after = Memory(actor, runs), Memory(actor, runs)
        own, changes = env < carried.rows, env[1:] != env[:-1]
        opening = np.flatnonzero(np.append(True, changes) & own)
        first = rows.first[order[self._starts[opening]]]
        self._before.write(opening, carried.read(env[opening], first))
        self._remember(continues[self._starts], needed=~rows.terminated[ends])
        closing = np.flatnonzero(np.append(changes, True) & own)
        carried.write(env[closing], self._after.read(closing, False))

    def pieces(self, count: int, rng: np.random.Generator | None = None) -> Iterator[Piece]:
        runs = rng.permutation(self._learned) if rng else self._learned
        lengths, device = self._lengths[runs], self._actor.device
        piece = starts_of(lengths) * count // lengths.sum()
        for chosen in np.split(runs, np.flatnonzero(np.diff(piece)) + 1):
            rows, history = self._history(chosen)
            history.action = to_tensor(self._action[rows], device)
            history.reward = to_tensor(self._rows.reward[rows], device)
            if self._weight is not None:
                history.weight = to_tensor(self._weight[rows], device)
            yield rows, history

    def covering(self, wanted: np.ndarray, count: int) -> Iterator[Piece]:
        return self.pieces(count) if len(wanted) else iter(())

    def after(self, rows: np.ndarray) -> History:
        next_obs = [leaf[rows] for leaf in self._rows.next_obs]
        return self._after.history(next_obs, self._ending_at[rows], False)

    def _history(self, runs: np.ndarray) -> tuple[np.ndarray, History]:
        actor, lengths = self._actor, self._lengths[runs]
        rows, memory = (
            self._order[spans(self._starts[runs], lengths)],
            self._before.read(runs, False),
        )
        previous = self._action[np.roll(rows, 1)]
        previous[starts_of(lengths)] = memory.pop("action")
        return rows, History(
            actor.tensors([leaf.take(rows, 0) for leaf in self._rows.obs]),
            to_tensor(previous, actor.device),
            lengths,
            {name: to_tensor(array, actor.device) for name, array in memory.items()},
        )

    @torch.no_grad()
    def _remember(self, continues: np.ndarray, needed: np.ndarray) -> None:
        """Finds the memory after each run, for runs of one depth in their episodes at a time."""
        actor, number = self._actor, np.arange(len(continues))
        assert actor.planner is not None
        depth = number - np.maximum.accumulate(number * ~continues)
        group = depth * (actor.planner.span + 1) + self._lengths
        passes_on = np.append(continues[1:], False)
        for key in np.unique(group[needed]):
            runs = np.flatnonzero((group == key) & needed)
            rows, history = self._history(runs)
            assert history.memory is not None
            x: Tensor = torch.cat([actor.encoder(actor.inputs(history.obs)), history.previous], 1)
            memory = actor.planner.advance(x.unflatten(0, (len(runs), -1)), history.memory)
            found = {name: tensor.cpu().numpy() for name, tensor in memory.items()}
            found["action"] = self._action[rows.reshape(len(runs), -1)[:, -1]]
            self._after.write(runs, found)
            parents = runs[passes_on[runs]]
            self._before.write(parents + 1, self._after.read(parents, False))


def steps_of(actor: Actor, rows: Transitions, carried: Memory | None) -> Steps:
    """All of `rows`, unweighted. Without `carried`, a planner's memory starts from nothing."""
    if actor.planner is None:
        return Steps(actor, rows)
    no_lead_in, carried = np.zeros(len(rows), bool), carried or Memory(actor, 0)
    return Sequences(actor, rows, None, successors(rows), no_lead_in, carried)
