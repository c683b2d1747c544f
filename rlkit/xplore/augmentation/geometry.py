"""Augmentations that move pixels."""

from typing import Annotated, Literal

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.options import Count, Range, Rate
from rlkit.xploit.encoder.image import Layout
from rlkit.xplore.augmentation.base import ImageAugmentation, Keys
from rlkit.xplore.augmentation.views import Picture


def rearranged(images: Tensor, sources: Tensor) -> Tensor:
    """Pixel (y, x) of row b comes from the pixel of that row numbered `sources[b, y, x]`."""
    flat = images.flatten(2)
    return flat.gather(2, sources.flatten(1).unsqueeze(1).expand_as(flat)).view(images.shape)


class Shift(ImageAugmentation):
    """Moves the image by up to `pad` pixels each way, and repeats its edge (Yarats et al. 2021)."""

    def __init__(self, pad: Count = 4, *, keys: Keys = None, layout: Layout = "auto") -> None:
        super().__init__(keys=keys, layout=layout)
        self.pad = pad

    def check(self, picture: Picture) -> None:
        if self.pad >= min(picture.sides):
            raise SpaceError(
                f"{type(self).__name__}'s pad={self.pad} could move all of {picture} out of view. "
                f"Give a pad below {min(picture.sides)}."
            )

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        height, width = view.sides
        dy, dx = self.rng.integers(-self.pad, self.pad + 1, (2, len(batch), 1))
        y, x = self.tensor(np.arange(height) + dy), self.tensor(np.arange(width) + dx)
        rows, columns = y.clamp(0, height - 1), x.clamp(0, width - 1)
        moved = rearranged(batch, (rows * width)[:, :, None] + columns[:, None, :])
        return self._fill(moved, y != rows, x != columns)

    def _fill(self, moved: Tensor, new_rows: Tensor, new_columns: Tensor) -> Tensor:
        return moved


class Translate(Shift):
    """Moves the image by up to `pad` pixels each way, over black (Laskin et al. 2020)."""

    def _fill(self, moved: Tensor, new_rows: Tensor, new_columns: Tensor) -> Tensor:
        return moved.masked_fill_(new_rows[:, None, :, None] | new_columns[:, None, None, :], 0)


class Crop(ImageAugmentation):
    """Enlarges a window to the image's size. Its sides are from `smallest` to 1 of the image's."""

    def __init__(
        self, smallest: Rate = 0.84, *, keys: Keys = None, layout: Layout = "auto"
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.smallest = smallest
        if smallest == 1:
            raise ConfigError("Crop's smallest=1 would keep the whole image. Give less than 1.")

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        size = self.rng.uniform(self.smallest, 1, (len(batch), 1))
        centres = self.rng.uniform(-1, 1, (2, len(batch), 1)) * (1 - size)
        y, x = (  # the middles of the pixels, on an image that spans −1 to 1
            self.tensor(centre + size * ((2 * np.arange(side) + 1) / side - 1))
            for centre, side in zip(centres, view.sides, strict=True)
        )
        grid = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), -1)
        return nn.functional.grid_sample(batch, grid, padding_mode="border", align_corners=False)


class Flip(ImageAugmentation):
    """Mirrors the image with chance `p`. "horizontal" swaps left and right."""

    def __init__(
        self,
        p: Rate = 0.5,
        direction: Literal["horizontal", "vertical"] = "horizontal",
        *,
        keys: Keys = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.p, self.direction = p, direction

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        pixels = _numbered(view)
        mirrored = np.flip(pixels, 1 if self.direction == "horizontal" else 0)
        flipped = (self.rng.random(len(batch)) < self.p).astype(np.int64)
        return rearranged(batch, self.tensor(np.stack([pixels, mirrored]))[self.tensor(flipped)])


class Rotate(ImageAugmentation):
    """Turns the image anticlockwise by one of `turns`, which count quarter turns."""

    def __init__(
        self,
        turns: tuple[Annotated[int, Range(0, 3)], ...] = (0, 1, 2, 3),
        *,
        keys: Keys = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.turns = turns
        if not any(turns):
            raise ConfigError(f"Rotate's turns={turns} would turn nothing. Include 1, 2 or 3.")

    def check(self, picture: Picture) -> None:
        height, width = picture.sides
        if height != width and any(turn % 2 for turn in self.turns):
            raise SpaceError(
                f"Rotate cannot give {picture} a quarter turn, as it is not square. "
                "Give turns=(0, 2) for half turns."
            )

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        turned = np.stack([np.rot90(_numbered(view), turn) for turn in self.turns])
        chosen = self.rng.integers(len(turned), size=len(batch))
        return rearranged(batch, self.tensor(turned)[self.tensor(chosen)])


def _numbered(picture: Picture) -> np.ndarray:
    height, width = picture.sides
    return np.arange(height * width).reshape(height, width)
