"""Target networks."""

import copy
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rlkit.common.internal import internal
from rlkit.common.network import Lean
from rlkit.kernels.optim import polyak


class Target(Lean):
    """Copies of networks that trail the originals: `Target(policy=policy).policy`."""

    def __init__(self, **sources: nn.Module) -> None:
        super().__init__()
        self._sources = list(sources.values())
        for name, source in sources.items():
            with torch.no_grad():  # or the copy of a scripted module stays in torch's graph
                setattr(self, name, copy.deepcopy(source).requires_grad_(False).eval())
        for parameter in self.parameters():
            parameter.grad = None
        self.refresh()

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def follow(self, tau: float) -> None:
        """Moves the weights a fraction τ of the way to the originals', and copies the buffers."""
        for own, source in self._weights:
            polyak(own.data, source.data, tau)
        for copied, original in self._holders:
            for name, buffer in original.named_buffers(recurse=False):
                copied.get_buffer(name).copy_(buffer)

    @internal
    def refresh(self) -> None:
        """Picks up parameters that were replaced in the originals."""
        pairs = list(zip(self.children(), self._sources, strict=True))
        self._weights = [
            pair for a, b in pairs for pair in zip(a.parameters(), b.parameters(), strict=True)
        ]
        modules = [pair for a, b in pairs for pair in zip(a.modules(), b.modules(), strict=True)]
        self._holders = [(own, source) for own, source in modules if source._buffers]
