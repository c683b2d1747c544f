"""Acting outside training: for the user's own loop, and for evaluation."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rlkit.common.codec import Leaves, Tree
from rlkit.common.errors import RlkitWarning
from rlkit.common.options import check_value
from rlkit.common.transitions import check_first
from rlkit.xploit.actor import Actor
from rlkit.xploit.memory import Memory
from rlkit.xploit.text_pilot import pilot_for


class Acting:
    """A stream of episodes, with a generator and a memory that training never sees."""

    def __init__(self, actor: Actor, rng: np.random.Generator) -> None:
        self.actor, self.rng = actor, rng
        self._memory: Memory | None = None

    def policy(self, deterministic: bool) -> Callable[[Leaves, np.ndarray | None, Any], Leaves]:
        """A function from (obs, mask, first) to the action. It holds until the weights move."""
        deterministic = check_value("deterministic", deterministic, bool)
        pilot, draw = pilot_for(self.actor), self.actor.distribution.noise

        def act(obs: Leaves, mask: np.ndarray | None, first: Any) -> Leaves:
            pilot.memory = self._memory = self._memory_for(len(obs[0]), first)
            noise = None if deterministic else draw(self.rng, len(obs[0]))
            return pilot.act(obs, noise, mask, first)[0]

        return act

    def accept(self, obs: Tree, mask: Any, first: Any) -> tuple[Leaves, Any, np.ndarray, bool]:
        """A caller's arguments as checked batches, and whether they were batched."""
        leaves, batched = self.actor.obs_codec.accept(obs)
        rows = len(leaves[0])
        if mask is not None:
            mask = self.actor.action_codec.accept_mask(mask, rows, batched)
        return leaves, mask, np.full(rows, check_first(first, rows), bool), batched

    def preview(self, obs: Leaves, first: np.ndarray) -> Any:
        """What `actor.features` takes for observations that would come next. It changes nothing."""
        memory = self._memory_for(len(first), first)
        return memory.history(obs, slice(None), first) if memory else self.actor.tensors(obs)

    def _memory_for(self, rows: int, first: np.ndarray) -> Memory | None:
        memory = self._memory
        if self.actor.planner is None or (memory and memory.rows == rows):
            return memory
        if memory and not first.all():
            warnings.warn(
                f"The memory holds {memory.rows} episodes, but this call has {rows} observations, "
                "so it starts afresh. Pass first=True when episodes start.",
                RlkitWarning,
                stacklevel=4,
            )
        return Memory(self.actor, rows)
