"""A convolutional network, with torch's own operations in the order and layout that suit a CPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.network import is_watched
from rlkit.kernels.autograd import Gradients, attach, no_grad, runs_natively
from rlkit.kernels.convolutions import Convolution, channels_last, convolution_for
from rlkit.kernels.images import huge_empty

_CHUNK = 2**20  # input values for each thread at a time, so that the layers' outputs stay in cache


class ConvNet(nn.Sequential):
    """Layers that run channels-last on a CPU, where oneDNN then need not reorder each image.

    If only unpadded convolutions with ReLU come before the Flatten, a few images at a time go
    through them all, forwards and backwards. The weights keep their shape and layout.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not runs_natively(x) or x.dim() != 4:
            return super().forward(x)
        layers = list(self)
        convs = _leading_pairs(layers)
        if not convs or not len(x) or torch.is_autocast_enabled("cpu"):
            return super().forward(channels_last(x))
        x = _Pass(convs, x).features()
        for layer in layers[2 * len(convs) + 1 :]:
            x = layer(x)
        return x


class _Pass:
    """One batch's way through convolutions with ReLU, to flat features and back."""

    def __init__(self, convs: list[Any], images: Tensor) -> None:
        self.convs, self.images = convs, images
        self.layers: list[Convolution] = []
        self.outputs: list[Tensor] = []  # of each layer, for the backward pass
        size = torch.get_num_threads() * max(_CHUNK // images.shape[1:].numel(), 1)
        self.chunks = [slice(start, start + size) for start in range(0, len(images), size)]

    def features(self) -> Tensor:
        inputs = [self.images, *(p for conv in self.convs for p in (conv.weight, conv.bias))]
        learns = torch.is_grad_enabled() and any(x.requires_grad for x in inputs)
        with no_grad():
            features = self._forward(keep=learns)
        return attach((features,), self._back, *inputs)[0] if learns else torch.from_numpy(features)

    def _forward(self, keep: bool) -> np.ndarray:
        batch = len(self.images)
        for rows in self.chunks:
            x = self.images[rows]
            for depth, conv in enumerate(self.convs):
                if not rows.start:
                    self.layers.append(convolution_for(conv, x))
                x = self.layers[depth].forward(x)
                if keep and not rows.start:
                    empty = huge_empty(batch, *x.shape[2:], x.shape[1])
                    self.outputs.append(torch.from_numpy(empty).movedim(3, 1))
                x = torch.clamp_min(x, 0, out=self.outputs[depth][rows] if keep else x)
            if not rows.start:
                features = huge_empty(batch, *x.shape[1:])
            torch.from_numpy(features[rows]).copy_(x)
        return features.reshape(batch, -1)

    @torch.no_grad()
    def _back(self, grads: Sequence[np.ndarray], _: bool) -> Gradients:
        values = [self.images, *self.outputs]
        d_features = torch.from_numpy(grads[0]).reshape(values[-1].shape)
        d_images = huge_empty(*self.images.shape) if self.images.requires_grad else None
        for rows in self.chunks:
            delta = channels_last(d_features[rows])
            for depth, layer in reversed(list(enumerate(self.layers))):
                delta = torch.ops.aten.threshold_backward(delta, values[depth + 1][rows], 0)
                to_input = depth > 0 or d_images is not None
                delta = layer.backward(delta, values[depth][rows], to_input)
            if d_images is not None:
                torch.from_numpy(d_images[rows]).copy_(delta)
        sums = (total for layer in self.layers for total in layer.take_gradients())
        return d_images, *(total.contiguous().numpy() for total in sums)


def _leading_pairs(layers: list[Any]) -> list[Any]:
    """The convolutions, if a `_Pass` does all that the layers up to the Flatten would."""
    kinds = list(map(type, layers))
    count = kinds.count(nn.Conv2d)
    expected, convs = [nn.Conv2d, nn.ReLU] * count + [nn.Flatten], layers[: 2 * count : 2]
    if kinds[: len(expected)] != expected or any(map(is_watched, layers[: len(expected)])):
        return []
    flattens = (layers[2 * count].start_dim, layers[2 * count].end_dim) == (1, -1)
    return convs if flattens and all(map(_is_plain, convs)) else []


def _is_plain(conv: Any) -> bool:
    if conv.bias is None or (conv.padding, conv.dilation, conv.groups) != ((0, 0), (1, 1), 1):
        return False
    parameters = conv.weight, conv.bias
    return not any(p._backward_hooks or p._post_accumulate_grad_hooks for p in parameters)
