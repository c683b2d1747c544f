"""The convolutional network of Mnih et al. 2015."""

from torch import Tensor, nn

from rlkit.common.errors import SpaceError
from rlkit.common.module import Context
from rlkit.common.options import Count
from rlkit.xploit.encoder.base import Encoder
from rlkit.xploit.encoder.image import ImageShape, Layout


class MnihCnnEncoder(Encoder):
    """Three convolutions and a linear layer, for images of 36×36 or more."""

    SMALLEST = 36

    def __init__(self, feature_dim: Count = 512, layout: Layout = "auto") -> None:
        super().__init__()
        self.feature_dim, self.layout = feature_dim, layout

    def setup(self, context: Context) -> None:
        image = self.image = ImageShape.of(context.obs, self.layout, type(self).__name__)
        if min(image.height, image.width) < self.SMALLEST:
            raise SpaceError(
                f"MnihCnnEncoder needs at least {self.SMALLEST}×{self.SMALLEST} pixels, but "
                f"{context.obs.name}, {context.obs}, has {image.height}×{image.width}. "
                "Use MlpEncoder, resize the image, or set `layout` if the axes were misread."
            )
        height, width = (((side - 8) // 4 - 3) // 2 - 1 for side in (image.height, image.width))
        self.layers = nn.Sequential(
            nn.Conv2d(image.channels, 32, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * height * width, self.feature_dim),
            nn.ReLU(),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.orthogonal_(layer.weight, 2**0.5)
                nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, obs: Tensor) -> Tensor:
        return self.layers(self.image.arrange(obs))
