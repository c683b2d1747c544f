"""IMPALA's deep network (Espeholt et al. 2018)."""

from itertools import pairwise

from torch import Tensor, nn

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Widths
from rlkit.xploit.encoder.cnn import CnnEncoder
from rlkit.xploit.encoder.image import Layout
from rlkit.xploit.encoder.precision import Precision


class EspeholtResidualEncoder(CnnEncoder):
    """For each of `channels` a convolution, max pooling and two residual blocks. Then a layer."""

    SMALLEST = 8
    deep = True

    def __init__(
        self,
        feature_dim: Count = 256,
        layout: Layout = "auto",
        channels: Widths = (16, 32, 32),
        precision: Precision = "auto",
    ) -> None:
        super().__init__(layout, precision)
        if not channels:
            raise ConfigError(
                "EspeholtResidualEncoder needs a stage in `channels`. For none, use MlpEncoder."
            )
        self.feature_dim, self.channels = feature_dim, channels

    def convolutions(self, channels: int) -> list[nn.Module]:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise((channels, *self.channels)):
            layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)]
            layers += [_Residual(outputs), _Residual(outputs)]
        return [*layers, nn.ReLU()]

    def head(self, width: int) -> list[nn.Module]:
        return [nn.Linear(width, self.feature_dim), nn.ReLU()]

    def initialize(self, layer: nn.Conv2d | nn.Linear) -> None:
        """Keeps torch's small weights. With a gain of √2, every block would double the variance."""
        nn.init.zeros_(layer.get_parameter("bias"))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x.relu()).relu_()).add_(x)
