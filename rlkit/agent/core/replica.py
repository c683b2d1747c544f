"""What another process needs to make an agent with the same networks."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import torch

from rlkit.agent.core.envs import Envs
from rlkit.common.errors import ConfigError
from rlkit.common.module import Module
from rlkit.common.schedules import Schedule
from rlkit.common.seeding import derive_seed
from rlkit.common.slots import PLACEMENT
from rlkit.env.registered import registrations
from rlkit.xploit.storage import UniformReplay
from rlkit.xploit.storage.rollout import RolloutStorage

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

_LEFT_BEHIND = ("reward", "logger")
_OF_THE_HOST = {*PLACEMENT, "prefetch", "cuda_graphs"}


@dataclass(frozen=True)
class Replica:
    """An agent's class, options and modules, without its state, envs, experience or run folder.

    Classes that a script defines go by value. Those of a package go by name, so the other machine
    needs that package.
    """

    register: Callable[[], None]
    pickled: bytes

    @staticmethod
    def of(agent: "Agent") -> "Replica":
        cls = type(agent)
        options = {name: getattr(agent.options, name) for name in agent._explicit - _OF_THE_HOST}
        held: dict[str, Module] = {**agent._assembly.modules, "storage": _smallest_storage(agent)}
        modules = {
            s: partial(type(m), **m.config) for s, m in held.items() if s not in _LEFT_BEHIND
        }
        resting = {name for name, layer in agent.actor.named_modules() if not layer.training}
        buffer = io.BytesIO()
        try:
            parts = cls, agent._envs.to_json(), agent.seed, options, modules, resting
            torch.save(parts, buffer, pickle_module=cloudpickle)
        except Exception as error:
            raise ConfigError(
                f"This {cls.__name__} cannot be sent to another process: {error}. Make such "
                "objects in the module's setup, and not in its constructor's arguments."
            ) from error
        return Replica(registrations(), buffer.getvalue())

    def build(self, device: str, *stream: str | int) -> "Agent":
        """A new agent, whose random numbers are those of `stream` and of no other replica."""
        self.register()
        parts: Any = torch.load(io.BytesIO(self.pickled), "cpu", weights_only=False)
        cls, envs, seed, arguments, modules, resting = parts
        arguments |= {slot: None for slot, kind in cls.slots.items() if kind.optional}
        arguments |= {slot: make() for slot, make in modules.items()}
        agent = cls(Envs.from_json(envs, None, None), seed=seed, device=device, **arguments)
        agent.rng = np.random.default_rng(derive_seed(seed, *stream, "algorithm"))
        for name, module in (modules_in(agent.actor) | dict(agent._assembly.modules)).items():
            module.rng = np.random.default_rng(derive_seed(seed, *stream, name))
        for name, layer in agent.actor.named_modules():
            layer.training = name not in resting
        return agent


def modules_in(actor: torch.nn.Module) -> dict[str, Module]:
    """By name, with those that are part of another."""
    return {name: m for name, m in actor.named_modules() if isinstance(m, Module) and m.built}


def plain_numbers(holder: object) -> dict[str, Any]:
    """The public ones, which an algorithm or a callback may change while a replica runs."""
    return {
        name: value
        for name, value in vars(holder).items()
        if isinstance(value, int | float | Schedule) and name[0] != "_" and name != "training"
    }


def _smallest_storage(agent: "Agent") -> Module:
    slot = agent.slots["storage"]
    if slot.takes(RolloutStorage):
        return RolloutStorage()
    if slot.takes(UniformReplay):
        steps = getattr(agent.options, "n_step", 1) + (agent._envs.frame_stack or 1) + 2
        return UniformReplay(capacity=4 * steps * agent.num_envs)
    return agent.storage
