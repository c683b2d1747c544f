"""The convolutional network of Mnih et al. 2015."""

from torch import nn

from rlkit.common.options import Count
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.encoder.image import Layout
from rlkit.xploit.encoder.precision import Precision


class MnihCnnEncoder(CnnEncoder):
    """Three convolutions and a linear layer, for images of 36×36 or more."""

    SMALLEST = 36
    deep = True

    def __init__(
        self, feature_dim: Count = 512, layout: Layout = "auto", precision: Precision = "auto"
    ) -> None:
        super().__init__(layout, precision)
        self.feature_dim = feature_dim

    def convolutions(self, channels: int) -> list[nn.Module]:
        return [
            nn.Conv2d(channels, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
        ]

    def head(self, width: int) -> list[nn.Module]:
        return [nn.Linear(width, self.feature_dim), nn.ReLU()]
