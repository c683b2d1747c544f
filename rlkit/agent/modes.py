"""Switches dropout, batch norm and the like on for updates, and off for everything else."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

_SAME_IN_BOTH = (nn.Linear, nn.Conv2d, nn.ReLU, nn.Tanh, nn.Flatten, nn.Sequential, nn.ModuleList)


class Modes:
    """Leaves each layer's mode as its owner set it, so one put in eval mode stays there."""

    def __init__(self, network: nn.Module) -> None:
        self._layers = [
            layer
            for layer in network.modules()
            if type(layer) not in _SAME_IN_BOTH and not type(layer).__module__.startswith("rlkit.")
        ]
        self._paused: list[nn.Module] = []

    @contextmanager
    def inference(self) -> Iterator[None]:
        outer, self._paused = self._paused, [layer for layer in self._layers if layer.training]
        self.learning(False)
        try:
            yield
        finally:
            self.learning(True)
            self._paused = outer

    def learning(self, on: bool) -> None:
        """Inside `inference`, switches the layers that it paused."""
        for layer in self._paused:
            layer.training = on
