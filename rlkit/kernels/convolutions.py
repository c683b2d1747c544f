"""Ways to run one unpadded convolution over the chunks of a batch, summing its gradients.

Each gives channels-last outputs. oneDNN would reorder channels-first images at every call.
"""

from typing import Any

import torch
from torch import Tensor

from rlkit.kernels.winograd import along_both, transforms

_FOLD = 4  # pixels


def channels_last(x: Tensor) -> Tensor:
    return x.to(memory_format=torch.channels_last)


def convolution_for(conv: Any, x: Tensor) -> "Convolution":
    """The fastest way to run a Conv2d on chunks like `x`."""
    rows, channels, height, width = x.shape
    if x.is_contiguous() and not any(
        size % _FOLD for size in (conv.stride[1], conv.kernel_size[1], width)
    ):
        return Folded(conv)
    # Winograd's transforms pay only where many rows and channels share them.
    repays = rows >= 16 and min(channels, conv.out_channels) >= 64 and max(height, width) <= 12
    if repays and (conv.kernel_size, conv.stride) == ((3, 3), (1, 1)):
        return Winograd(conv)
    return Convolution(conv)


class Convolution:
    """Torch's own, channels-last."""

    def __init__(self, conv: Any) -> None:
        self.weight, self.bias = self._arrange(conv.weight.detach()), conv.bias.detach()
        self.stride: tuple[int, ...] = conv.stride
        self._d_weight: Any = 0
        self._d_bias: Any = 0

    def forward(self, x: Tensor) -> Tensor:
        return torch.convolution(self._arrange(x), self.weight, self.bias, *self._geometry())

    def backward(self, delta: Tensor, x: Tensor, to_input: bool) -> Any:
        """Adds to the parameters' gradients. With `to_input`, returns the gradient at `x`."""
        given = delta, self._arrange(x), self.weight, self.bias.shape, *self._geometry()
        d_x, d_weight, d_bias = torch.ops.aten.convolution_backward(*given, (to_input, True, True))
        self._d_weight += d_weight
        self._d_bias += d_bias
        return self._restore(d_x) if to_input else None

    def take_gradients(self) -> tuple[Tensor, Tensor]:
        """The weight's and the bias's. The sums start again."""
        sums = self._restore(self._d_weight), self._d_bias
        self._d_weight = self._d_bias = 0
        return sums

    def _arrange(self, x: Tensor) -> Tensor:
        return channels_last(x)

    def _restore(self, x: Tensor) -> Tensor:
        return x

    def _geometry(self) -> tuple[Any, Any, Any, bool, Any, int]:
        axes = len(self.stride)
        return self.stride, (0,) * axes, (1,) * axes, False, (0,) * axes, 1


class Folded(Convolution):
    """Space to depth without a copy: neighbouring pixels become channels, and channels depth.

    Channels-first images are then a channels-last volume as they lie.
    """

    def __init__(self, conv: Any) -> None:
        super().__init__(conv)
        self.stride = 1, conv.stride[0], conv.stride[1] // _FOLD

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).squeeze(2)

    def backward(self, delta: Tensor, x: Tensor, to_input: bool) -> Any:
        return super().backward(delta.unsqueeze(2), x, to_input)

    def _arrange(self, x: Tensor) -> Tensor:
        return x.unflatten(3, (-1, _FOLD)).movedim(4, 1)

    def _restore(self, x: Tensor) -> Tensor:
        return x.movedim(1, 4).flatten(3)


class Winograd(Convolution):
    """A 3×3 convolution whose backward pass takes under a third of the multiplications."""

    _taps: Tensor | None = None  # the weight, transformed

    def backward(self, delta: Tensor, x: Tensor, to_input: bool) -> Any:
        down, across = self._axes = transforms(delta.shape[2], 3), transforms(delta.shape[3], 3)
        if self._taps is None:
            self._taps = along_both(down.weight, across.weight, self.weight)
        inputs = along_both(down.input, across.input, x)
        deltas = along_both(down.output, across.output, delta)
        if isinstance(self._d_weight, int):
            self._d_weight = torch.zeros_like(self._taps)
        _stacked(self._d_weight).baddbmm_(_stacked(deltas).mT, _stacked(inputs))
        self._d_bias += delta.sum((0, 2, 3))
        if not to_input:
            return None
        torch.bmm(_stacked(deltas), _stacked(self._taps), out=_stacked(inputs))
        return channels_last(along_both(down.input.T, across.input.T, inputs))

    def _restore(self, x: Tensor) -> Tensor:
        down, across = self._axes
        return along_both(down.weight.T, across.weight.T, x)


def _stacked(x: Tensor) -> Tensor:
    """A result of `along_both`, as a view with one matrix for each point."""
    return x.flatten(2).movedim(2, 0)
