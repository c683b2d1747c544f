"""Short training runs, and all of one that must repeat."""

import copy
from contextlib import closing
from typing import Any

import gymnasium as gym
import torch
from torch import nn

from rlkit.common.codec import Leaves
from rlkit.common.transitions import Transitions
from rlkit.run import Callback
from rlkit.testing.compare import snapshot
from rlkit.testing.report import InapplicableError

_OF_A_STEP = ("action", "reward", "next_obs", "terminated", "truncated")


class Tape(Callback):
    """Keeps each step that the agent takes."""

    def __init__(self) -> None:
        self.steps: list[Transitions] = []

    def on_transitions(self, agent: Any, transitions: Any) -> None:
        self.steps.append(copy.deepcopy(transitions))

    @property
    def unpaid(self) -> bool:
        """Whether an env was played, and every reward was 0."""
        return bool(self.steps) and not any(step.reward.any() for step in self.steps)


def run(agent: Any, *lengths: int) -> dict[str, Any]:
    """Trains once for each length. Returns what the last call did, and the weights after it.

    An agent that only prompts cannot train, and samples some replies instead.
    """
    if prompts(agent):
        obs = agent.actor.obs_codec.rows(starts(agent, 2))
        for _ in lengths:
            replies = agent.act(obs, first=True, deterministic=False)
        return snapshot(replies, "reply")
    for steps in lengths:
        agent.train(steps, progress=False, callbacks=[tape := Tape()])
    taken = [{name: getattr(step, name) for name in _OF_A_STEP} for step in tape.steps]
    counts = {"steps": agent.steps, "updates": agent.updates}
    return snapshot({**counts, **agent.state_dict(), "step": taken})


def prompts(agent: Any) -> bool:
    return not getattr(agent.policy, "learns", True)


def new_env(agent: Any) -> gym.Env:
    """One more of the agent's envs, with its options and wrappers."""
    return agent._envs.collector().source.fresh()


def starts(agent: Any, rows: int) -> Leaves:
    """The first observations of some episodes."""
    with closing(new_env(agent)) as env:
        return agent.actor.obs_codec.stack([env.reset(seed=seed)[0] for seed in range(rows)])


def experience(agent: Any, steps: int) -> list[Transitions]:
    """Each step of a run, for a module that is fed by hand."""
    agent.train(steps, progress=False, callbacks=[tape := Tape()])
    return tape.steps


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
        weight.add_(noise.to(weight.device), alpha=0.1 * min(size, 0.5) or 0.05)
