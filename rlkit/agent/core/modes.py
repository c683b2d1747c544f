"""Switches dropout, batch norm and CUDA graphs on for updates, and off for everything else."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import nn

from rlkit.agent.core.graphs import Graphs, why_no_graphs
from rlkit.common.network import seeded_on
from rlkit.xploit.actor import Actor

_SAME_IN_BOTH = (nn.Linear, nn.Conv2d, nn.ReLU, nn.Tanh, nn.Flatten, nn.Sequential, nn.ModuleList)


class Modes:
    """Leaves each layer's mode as its owner set it, so one put in eval mode stays there."""

    def __init__(self, actor: Actor) -> None:
        self._layers = [
            layer
            for layer in actor.modules()
            if type(layer) not in _SAME_IN_BOTH and not type(layer).__module__.startswith("rlkit.")
        ]
        self._paused: list[nn.Module] = []
        self._accelerator = None if actor.device == "cpu" else actor.device
        self._update = ExitStack()
        usable = why_no_graphs(actor.distribution.context) is None
        self.graphs = Graphs(actor, actor.device) if usable else None

    @contextmanager
    def inference(self) -> Iterator[None]:
        outer, self._paused = self._paused, [layer for layer in self._layers if layer.training]
        for layer in self._paused:
            layer.training = False
        try:
            yield
        finally:
            for layer in self._paused:
                layer.training = True
            self._paused = outer

    def learning(self, on: bool) -> None:
        """Begins or ends an update. Inside `inference`, it switches the layers that were paused."""
        for layer in self._paused:
            layer.training = on
        if self._accelerator:
            self._update.close()
            if on:
                # The seed comes from the agent's stream on the CPU, which a checkpoint holds.
                seed = int(torch.randint(2**62, ()))
                self._update.enter_context(seeded_on(self._accelerator, seed))
                if self.graphs is not None:
                    self._update.enter_context(self.graphs.replaying())
