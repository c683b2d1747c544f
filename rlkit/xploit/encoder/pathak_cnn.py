"""The convolutional network of Pathak et al. 2017."""

from torch import nn

from rlkit.common.options import Count
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.encoder.image import Layout
from rlkit.xploit.encoder.precision import Precision


class PathakCnnEncoder(CnnEncoder):
    """Four 3×3 convolutions with ELU, each of which halves the image: 288 features for 42×42.

    A `feature_dim` adds a linear layer of that width, with ELU.
    """

    SMALLEST = 16

    def __init__(
        self,
        feature_dim: Count | None = None,
        layout: Layout = "auto",
        precision: Precision = "auto",
    ) -> None:
        super().__init__(layout, precision)
        self._projection = feature_dim

    def convolutions(self, channels: int) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for inputs in (channels, 32, 32, 32):
            layers += [nn.Conv2d(inputs, 32, 3, stride=2, padding=1), nn.ELU(inplace=True)]
        return layers

    def head(self, width: int) -> list[nn.Module]:
        return [] if self._projection is None else [nn.Linear(width, self._projection), nn.ELU()]
