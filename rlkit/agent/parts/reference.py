"""The policy as it was at the start, which a KL penalty holds the learner to."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.agent.parts.sequences import steps_of
from rlkit.agent.parts.target import Target
from rlkit.common.transitions import Transitions
from rlkit.xploit.actor import Actor
from rlkit.xploit.memory import Memory

_PARTS = ("encoder", "policy", "distribution", "planner")


class Reference(Target):
    """Frozen copies of an actor's weights. The backbone and the normaliser are shared."""

    def __init__(self, actor: Actor) -> None:
        parts = {slot: getattr(actor, slot) for slot in _PARTS}
        super().__init__(
            **{slot: m for slot, m in parts.items() if m is not None and list(m.parameters())}
        )

    def refresh(self) -> None:
        """Picks up a backbone that took the place of one with the same weights, too."""
        super().refresh()
        for own, source in zip(self.children(), self._sources, strict=True):
            vars(own)["context"] = source.context

    def log_prob(
        self, actor: Actor, rows: Transitions, batch_size: int | None, carried: Memory | None = None
    ) -> np.ndarray:
        """Of each row's action. `carried` is its planner's memory, if episodes are under way."""
        parts: list[Any] = [self._modules.get(slot, getattr(actor, slot)) for slot in _PARTS]
        return log_probs(Actor(actor.inputs, *parts), rows, batch_size, carried)


@torch.no_grad()
def log_probs(
    actor: Any, rows: Transitions, batch_size: int | None, carried: Memory | None = None
) -> np.ndarray:
    """Of each row's action, under `actor` as it is now."""
    steps = steps_of(actor, rows, carried)
    found, count = np.zeros(len(rows), np.float32), -(-len(rows) // (batch_size or len(rows)))
    for chosen, obs, taken in steps.batches([rows.extras["sample"], rows.mask], count):
        params = actor.params(obs, actor.features(obs))
        found[chosen] = actor.distribution.score(params, *taken)[0].cpu().numpy()
    return found


def k3(log_prob: Tensor, reference: Tensor) -> Tensor:
    """r − log r − 1 with r = π_ref / π: never negative, and its mean under π is KL(π ‖ π_ref)."""
    log_ratio = reference - log_prob
    return log_ratio.expm1() - log_ratio
