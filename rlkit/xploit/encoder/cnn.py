"""What the convolutional encoders share."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from rlkit.common.errors import SpaceError
from rlkit.common.module import Context
from rlkit.kernels.convnet import ConvNet
from rlkit.xploit.encoder.base import Encoder
from rlkit.xploit.encoder.image import ImageShape, Layout
from rlkit.xploit.encoder.precision import Precision, learns_in_bfloat16


class CnnEncoder(Encoder):
    """A subclass gives its `convolutions`, and the `head` that follows once they are flattened."""

    SMALLEST: ClassVar[int]  # the least height and width, in pixels

    def __init__(self, layout: Layout = "auto", precision: Precision = "auto") -> None:
        super().__init__()
        self.layout, self.precision = layout, precision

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
        self._bfloat16 = {context.device: learns_in_bfloat16(self.precision, context.device, name)}
        layers = nn.Sequential(*self.convolutions(image.channels), nn.Flatten())
        with torch.no_grad():
            width = layers(torch.zeros(1, image.channels, image.height, image.width)).shape[1]
        self.layers = ConvNet(*layers, *self.head(width))
        for layer in self.layers.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                self.initialize(layer)

    @property
    def learns_in_bfloat16(self) -> bool:
        """On the device that it is on now, which may not be the one that it was built on."""
        if (device := self.context.device) not in self._bfloat16:
            self._bfloat16[device] = learns_in_bfloat16(self.precision, device, type(self).__name__)
        return self._bfloat16[device]

    def forward(self, obs: Tensor) -> Tensor:
        images = self.image.arrange(obs)
        # Acting takes no gradient, and an exporter passes a subclass of Tensor.
        if not (torch.is_grad_enabled() and type(obs) is Tensor and self.learns_in_bfloat16):
            return self.layers(images)
        # Each weight is cast once anyway, and a CUDA graph cannot hold a cached cast.
        with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
            return self.layers(images).float()
