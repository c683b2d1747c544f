"""Past rollouts with their returns, kept for an on-policy agent to go over again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.parts.sequences import Steps, steps_of
from rlkit.common.codec import Tree
from rlkit.common.transitions import Transitions
from rlkit.xploit.actor import Actor
from rlkit.xploit.memory import Memory


@dataclass(slots=True)
class Review:
    """Rows of past rollouts."""

    obs: Tree  # for `actor.features`
    mask: Tensor | None
    returns: Tensor
    statistics: Tensor  # of the policy as it was when the review began


class Archive:
    """Holds consecutive rollouts, without their next observations."""

    def __init__(self, actor: Actor, num_envs: int) -> None:
        self._actor, self._num_envs = actor, num_envs
        self._rollouts: list[Transitions] = []
        self._memory: Memory | None = None

    def add(self, rows: Transitions, returns: np.ndarray, memory: Memory | None) -> int:
        """Returns how many it now holds. `memory` is the planner's where these rows began."""
        if not self._rollouts:
            self._memory = memory
        self._rollouts.append(replace(rows, next_obs=[], extras={"returns": returns}))
        return len(self._rollouts)

    def review(
        self, actor: Actor, epochs: int, size: int | None, rng: np.random.Generator
    ) -> Iterator[Review]:
        """Empties the archive into epochs of shuffled minibatches.

        `actor` is the present one, as an archive outlasts a swap that brings no new weights.
        """
        size = size or len(self._rollouts[0])
        rows = self._take()
        steps, count = steps_of(actor, rows, self._memory), -(-len(rows) // size)
        columns = [rows.mask, rows.extras["returns"], _statistics(actor, steps, rows, count)]
        for _ in range(epochs):
            for _, obs, taken in steps.batches(columns, count, rng):
                yield Review(obs, *taken)

    def state_dict(self) -> dict[str, Any]:
        memory = self._memory.state_dict() if self._memory else None
        return {"rollouts": [rows.state_dict() for rows in self._rollouts], "memory": memory}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rollouts = [Transitions.from_state_dict(rows) for rows in state["rollouts"]]
        if state["memory"] is not None:
            self._memory = Memory(self._actor, self._num_envs)
            self._memory.load_state_dict(state["memory"])

    def _take(self) -> Transitions:
        """Joins the rollouts, freeing each as it is copied, so that memory does not double."""
        rollouts, self._rollouts = self._rollouts, []
        rows = Transitions.concatenate([replace(rollout, obs=[]) for rollout in rollouts])
        rows.obs = [np.empty((len(rows), *x.shape[1:]), x.dtype) for x in rollouts[0].obs]
        stop = len(rows)
        while rollouts:
            rollout = rollouts.pop()
            for whole, part in zip(rows.obs, rollout.obs, strict=True):
                whole[stop - len(part) : stop] = part
            stop -= len(rollout)
        return rows


@torch.no_grad()
def _statistics(actor: Any, steps: Steps, rows: Transitions, count: int) -> np.ndarray:
    order, found = [], []
    for chosen, obs, (mask,) in steps.batches([rows.mask], count):
        order.append(chosen)
        found.append(actor.distribution.statistics(actor.policy(actor.features(obs)), mask))
    return torch.cat(found).cpu().numpy()[np.argsort(np.concatenate(order))]
