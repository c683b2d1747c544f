"""Augmentations that hide a rectangle."""

import numpy as np
import torch
from torch import Tensor

from rlkit.common.errors import ConfigError
from rlkit.common.options import Rate
from rlkit.xploit.encoder.image import Layout
from rlkit.xplore.augmentation.base import ImageAugmentation, Keys
from rlkit.xplore.augmentation.color import require_color
from rlkit.xplore.augmentation.views import Picture


class Cutout(ImageAugmentation):
    """Blacks out a rectangle. Each side is from `smallest` to `largest` of the image's."""

    def __init__(
        self,
        smallest: Rate = 0.12,
        largest: Rate = 0.36,
        *,
        keys: Keys = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.smallest, self.largest = smallest, largest
        if smallest > largest:
            raise ConfigError(
                f"{type(self).__name__}'s smallest={smallest} is above its largest={largest}. "
                "Raise largest."
            )

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        rows, columns = (self._span(len(batch), side) for side in view.sides)
        hidden = rows[:, None, None, :, None] & columns[:, None, None, None, :]
        return torch.where(hidden, self._paint(len(batch)), view.split(batch))

    def _span(self, count: int, side: int) -> Tensor:
        """For each of `count` images, which of `side` places the rectangle covers."""
        least, most = (max(round(share * side), 1) for share in (self.smallest, self.largest))
        length = self.rng.integers(least, most + 1, (count, 1))
        place = np.arange(side) - self.rng.integers(side - length + 1)
        return self.tensor((place >= 0) & (place < length))

    def _paint(self, count: int) -> Tensor | float:
        return 0.0


class ColorCutout(Cutout):
    """Paints a rectangle in a random colour. Its size is drawn as Cutout's is."""

    def check(self, picture: Picture) -> None:
        require_color(picture, "ColorCutout", "Cutout")

    def _paint(self, count: int) -> Tensor:
        return self.tensor(self.rng.random((count, 1, 3, 1, 1)))
