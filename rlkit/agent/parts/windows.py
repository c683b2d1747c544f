"""Gathers from a replay the steps that a planner needs before each sampled row."""

from typing import Any

import numpy as np
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.network import to_tensor
from rlkit.xploit.actor import Actor
from rlkit.xploit.planner import Plans
from rlkit.xploit.planner.history import History, spans, starts_of
from rlkit.xploit.storage import Replay


class Windows:
    """The `span` steps that lead up to each of some rows, and those that follow it."""

    def __init__(self, actor: Actor, replay: Replay, index: np.ndarray, steps: int) -> None:
        assert actor.planner is not None
        self._actor, self._span = actor, actor.planner.span
        runs = replay.runs(index, self._span, steps - 1)
        rows, counts = runs.rows, runs.before + 1 + runs.after
        self._before, self._starts, self._counts = runs.before, starts_of(counts), counts
        self._reward, self._action = rows.reward, actor.action_features(rows.action)
        # A run of n rows has n + 1 observations. The last of each go after all the others.
        last = self._starts + counts - 1
        pairs = zip(rows.obs, rows.next_obs, strict=True)
        self._obs = [np.concatenate([obs, later[last]]) for obs, later in pairs]

    def at_start(self, weight: Tensor | None = None) -> History:
        """For the rows' observations. With their `weight`, a planner can learn from it."""
        history = self._up_to(self._before, ahead=int(weight is not None))
        if weight is not None:
            own, device = self._starts + self._before, self._actor.device
            history.action = to_tensor(self._action[own], device)
            history.reward, history.weight = to_tensor(self._reward[own], device), weight
        return history

    def at_end(self) -> History:
        """For the observations after the rows' n steps."""
        return self._up_to(self._counts, ahead=0)

    def _up_to(self, place: np.ndarray, ahead: int) -> History:
        """Each run's observations up to the wanted one at `place`, and `ahead` more."""
        begin = np.maximum(place + 1 - self._span, 0)
        lengths = place + 1 + ahead - begin
        run, at = np.repeat(np.arange(len(place)), lengths), spans(begin, lengths)
        row = self._starts[run] + at
        source = np.where(at < self._counts[run], row, len(self._reward) + run)
        previous = self._action[row - 1] * (at > 0)[:, None]
        return History(
            self._actor.tensors([leaf.take(source, 0) for leaf in self._obs]),
            to_tensor(previous, self._actor.device),
            lengths,
            wanted=np.cumsum(lengths) - 1 - ahead,
        )


def add_histories(batch: Batch, actor: Actor, replay: Replay) -> None:
    """Replaces a batch's observations with their histories."""
    windows = Windows(actor, replay, batch.index.cpu().numpy(), replay.inherited.get("n_step", 1))
    batch.obs, batch.next_obs = windows.at_start(batch.weight), windows.at_end()


def rescore(
    actor: Actor,
    replay: Replay,
    index: np.ndarray,
    error: Any,
    learned: Plans | None,
    known: np.ndarray | None = None,
) -> None:
    """Tells a replay of an update on the rows of `index`. `learned` has the plans it computed.

    `known` marks the rows that count, if the others have no name in the replay.
    """
    usable = learned is not None and len(learned.plan) == len(index)
    if known is not None:
        index, error = index[known], error[known]

    def plans(other: np.ndarray | None) -> Tensor:
        if other is None and learned is not None and usable:
            return learned.plan.detach() if known is None else learned.plan.detach()[known]
        return _plans_of(actor, replay, index if other is None else other)

    replay.rescore(index, error, plans)


def _plans_of(actor: Actor, replay: Replay, index: np.ndarray) -> Tensor:
    """The plans that the actor now has for rows of a replay."""
    if actor.planner is None:
        return actor.plans(actor.tensors(replay.observations(index)))
    return actor.plans(Windows(actor, replay, index, 1).at_start())
