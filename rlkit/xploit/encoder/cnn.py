"""What the convolutional encoders share."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from rlkit.common.errors import SpaceError
from rlkit.common.module import Context
from rlkit.xploit.encoder.base import Encoder
from rlkit.xploit.encoder.image import ImageShape, Layout


class CnnEncoder(Encoder):
    """A subclass gives its `convolutions`, and the `head` that follows once they are flattened."""

    SMALLEST: ClassVar[int]  # the least height and width, in pixels

    def __init__(self, layout: Layout = "auto") -> None:
        super().__init__()
        self.layout = layout

    def convolutions(self, channels: int) -> list[nn.Module]:
        raise NotImplementedError

    def head(self, width: int) -> list[nn.Module]:
        raise NotImplementedError

    def initialize(self, layer: nn.Conv2d | nn.Linear) -> None:
        nn.init.orthogonal_(layer.weight, 2**0.5)
        nn.init.zeros_(layer.get_parameter("bias"))

    def setup(self, context: Context) -> None:
        name = type(self).__name__
        image = self.image = ImageShape.of(context.obs, self.layout, name)
        if min(image.height, image.width) < self.SMALLEST:
            raise SpaceError(
                f"{name} needs at least {self.SMALLEST}×{self.SMALLEST} pixels, but "
                f"{context.obs.name}, {context.obs}, has {image.height}×{image.width}. "
                "Use MlpEncoder, resize the image, or set `layout` if the axes were misread."
            )
        layers = nn.Sequential(*self.convolutions(image.channels), nn.Flatten())
        with torch.no_grad():
            width = layers(torch.zeros(1, image.channels, image.height, image.width)).shape[1]
        self.layers = layers.extend(self.head(width))
        for layer in layers.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                self.initialize(layer)

    def forward(self, obs: Tensor) -> Tensor:
        return self.layers(self.image.arrange(obs))
