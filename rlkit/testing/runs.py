"""Short training runs, and all of one that must repeat."""

from typing import Any

import torch
from torch import nn

from rlkit.common.transitions import Transitions
from rlkit.run import Callback
from rlkit.testing.compare import snapshot
from rlkit.testing.report import InapplicableError


class Tape(Callback):
    """Keeps each step that the agent takes."""

    def __init__(self) -> None:
        self.steps: list[Transitions] = []

    def on_transitions(self, agent: Any, transitions: Any) -> None:
        self.steps.append(transitions)


def run(agent: Any, *lengths: int) -> dict[str, Any]:
    """Trains once for each length. Returns what the last call did, and the weights after it."""
    for steps in lengths:
        agent.train(steps, progress=False, callbacks=[tape := Tape()])
    taken = [{"action": step.action, "reward": step.reward} for step in tape.steps]
    counts = {"steps": agent.steps, "updates": agent.updates}
    return snapshot({**counts, **agent.state_dict(), "step": taken})


def weights(agent: Any) -> dict[str, Any]:
    return snapshot({"steps": agent.steps, "updates": agent.updates, **agent.state_dict()})


def in_step(agent: Any) -> Any:
    """`agent`, for a clause about runs that repeat."""
    if agent.scheduler is not None:
        raise InapplicableError("with a scheduler, the order of steps depends on timing")
    return agent


@torch.no_grad()
def stir(network: nn.Module, seed: int = 0) -> None:
    """Moves each weight a little in place, as learning does, so that none is still zero."""
    generator = torch.Generator().manual_seed(seed)
    for weight in network.parameters():
        noise = torch.randn(weight.shape, generator=generator, dtype=weight.dtype)
        size = float(weight.abs().mean()) if weight.numel() else 0.0
        weight += (0.1 * min(size, 0.5) or 0.05) * noise.to(weight.device)
