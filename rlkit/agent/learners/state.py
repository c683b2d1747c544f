"""All that an update reads or changes, so that it can be copied to a follower or put back."""

from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from rlkit.agent.core.replica import plain_numbers
from rlkit.common.module import Module
from rlkit.kernels.adam import Adam

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent


class Snapshot(NamedTuple):
    settings: dict[str, Any]
    tensors: dict[str, Tensor]  # perhaps only those that have changed


class State:
    """A view of an agent's networks, optimisers, generators, clock and plain numbers."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._parts = {"actor": agent.actor, **agent._learners()}
        self.optimizers = {name: p for name, p in self._parts.items() if isinstance(p, Adam)}
        self.layers: dict[str, nn.Module] = {
            name: layer
            for prefix, part in self._parts.items()
            if isinstance(part, nn.Module)
            for name, layer in part.named_modules(prefix=prefix)
        }
        modules = {n: m for n, m in self.layers.items() if isinstance(m, Module) and m.built}
        #: Whatever has a generator, `rng`, that an update may draw from.
        self.drawers: dict[str, Any] = {"agent": agent, **modules}
        self._holders = {"clock": agent.clock, **self.drawers, **self.optimizers}
        if agent.augmentation is not None:
            self._holders["augmentation"] = agent.augmentation

    def settings(self) -> dict[str, Any]:
        agent = self._agent
        return {
            "numbers": {name: plain_numbers(holder) for name, holder in self._holders.items()},
            "generators": {name: d.rng.bit_generator.state for name, d in self.drawers.items()},
            "augmentation": agent.augmentation and agent.augmentation.state_dict(),
            "latecomers": {n: a.state_dict()["latecomers"] for n, a in self.optimizers.items()},
            "frozen": {name for name, p in self._parameters().items() if not p.requires_grad},
            "version": vars(agent).get("_version"),
        }

    def tensors(self) -> dict[str, Tensor]:
        """The tensors themselves, and no copies."""
        found = {name: parameter.data for name, parameter in self._parameters().items()}
        for prefix, layer in self.layers.items():
            found |= {f"{prefix}.{n}": b for n, b in layer._buffers.items() if b is not None}
        for name, optimizer in self.optimizers.items():
            found[f"{name}.mean"], found[f"{name}.square"] = optimizer.moments
        return found

    def load(self, snapshot: Snapshot) -> None:
        agent, settings = self._agent, snapshot.settings
        for name, parameter in self._parameters().items():
            parameter.requires_grad_(name not in settings["frozen"])
        for name, optimizer in self.optimizers.items():
            latecomers = settings["latecomers"][name]
            optimizer.load_state_dict({"steps": 0, "latecomers": latecomers, "moments": {}})
        for name, numbers in settings["numbers"].items():
            vars(self._holders[name]).update(numbers)
        for name, generator in settings["generators"].items():
            self.drawers[name].rng.bit_generator.state = generator
        if agent.augmentation is not None:
            agent.augmentation.load_state_dict(settings["augmentation"])
        if settings["version"] is not None:
            vars(agent)["_version"] = settings["version"]
        own = self.tensors()
        for name, tensor in snapshot.tensors.items():
            own[name].copy_(tensor)

    def _parameters(self) -> dict[str, nn.Parameter]:
        found = {name: p for name, p in self._parts.items() if isinstance(p, nn.Parameter)}
        for prefix, layer in self.layers.items():
            found |= {f"{prefix}.{n}": p for n, p in layer._parameters.items() if p is not None}
        return found


class Mirror:
    """The chief's copy of the tensors that its followers hold.

    Comparing with it finds whatever has happened between two updates: a target that has moved,
    new statistics of observations, or a callback's doing.
    """

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}

    def catch_up(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Copies those that differ, and returns them."""
        held = self.tensors
        changed = {
            name: tensor.clone()
            for name, tensor in tensors.items()
            if name not in held or not torch.equal(tensor, held[name])
        }
        held.update(changed)
        return changed
