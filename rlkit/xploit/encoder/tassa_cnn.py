"""The network of Tassa et al. 2018, at the depth of SAC-AE and DrQ-v2 (Yarats et al.)."""

from torch import nn

from rlkit.common.options import Count
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.encoder.image import Layout
from rlkit.xploit.encoder.precision import Precision


class TassaCnnEncoder(CnnEncoder):
    """Four 3×3 convolutions, then a linear layer, LayerNorm and tanh.

    With `feature_dim=None` it ends at the convolutions, for heads with a projection each.
    """

    SMALLEST = 15

    def __init__(
        self,
        feature_dim: Count | None = 50,
        layout: Layout = "auto",
        precision: Precision = "auto",
    ) -> None:
        super().__init__(layout, precision)
        self._projection = feature_dim

    def convolutions(self, channels: int) -> list[nn.Module]:
        layers = [nn.Conv2d(channels, 32, 3, stride=2), nn.ReLU()]
        for _ in range(3):
            layers += [nn.Conv2d(32, 32, 3), nn.ReLU()]
        return layers

    def head(self, width: int) -> list[nn.Module]:
        if self._projection is None:
            return []
        return [nn.Linear(width, self._projection), nn.LayerNorm(self._projection), nn.Tanh()]

    def initialize(self, layer: nn.Conv2d | nn.Linear) -> None:
        nn.init.orthogonal_(layer.weight, 1 if isinstance(layer, nn.Linear) else 2**0.5)
        nn.init.zeros_(layer.get_parameter("bias"))
