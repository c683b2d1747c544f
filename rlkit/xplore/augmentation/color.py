"""Augmentations that change colours."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.options import Count, Fraction, Range, Rate
from rlkit.xploit.encoder.image import Layout
from rlkit.xplore.augmentation.base import ImageAugmentation, Keys
from rlkit.xplore.augmentation.views import Picture

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def require_color(picture: Picture, owner: str, instead: str) -> None:
    if picture.depth != 3:
        raise SpaceError(
            f"{owner} needs red, green and blue, but {picture} has {picture.frames} grey "
            f"frame(s) or other channels. Observe in colour, or use {instead}."
        )
    if not picture.leaf.is_image:
        raise SpaceError(
            f"{owner} needs bytes, whose black and white it knows, but {picture} holds others. "
            f"Observe uint8 pixels, or use {instead}."
        )


class Grayscale(ImageAugmentation):
    """With chance `p`, puts each pixel's luma in all three of its channels."""

    def __init__(self, p: Rate = 0.3, *, keys: Keys = None, layout: Layout = "auto") -> None:
        super().__init__(keys=keys, layout=layout)
        self.p = p

    def check(self, picture: Picture) -> None:
        require_color(picture, "Grayscale", "RandomConvolution")

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        frames = view.split(batch)
        red, green, blue = frames.split(1, 2)
        luma = _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue
        chosen = self.tensor(self.rng.random((len(batch), 1, 1, 1, 1)) < self.p)
        return torch.where(chosen, luma, frames)


class ColorJitter(ImageAugmentation):
    """Scales the contrast, then the value and saturation of HSV, and turns the hue.

    Each factor is drawn within 1 ± its option, and the turn within ± `hue` of a full circle.
    """

    def __init__(
        self,
        brightness: Fraction = 0.4,
        contrast: Fraction = 0.4,
        saturation: Fraction = 0.4,
        hue: Annotated[float, Range(0, 0.5)] = 0.5,
        *,
        keys: Keys = None,
        layout: Layout = "auto",
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self._reach = np.array([brightness, contrast, saturation, hue]).reshape(4, 1, 1, 1, 1, 1)
        if not self._reach.any():
            raise ConfigError("ColorJitter with every option at 0 would do nothing. Raise one.")

    def check(self, picture: Picture) -> None:
        require_color(picture, "ColorJitter", "RandomConvolution or AmplitudeScaling")

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        draws = self.rng.uniform(-1, 1, (4, len(batch), 1, 1, 1, 1)) * self._reach
        brighter, starker, richer, turn = self.tensor(draws)
        frames = view.split(batch)
        mean = frames.mean((1, 3, 4), keepdim=True)  # of the stack, so its frames change alike
        hue, saturation, value = _to_hsv(torch.lerp(mean, frames, 1 + starker).clamp_(0, 1))
        saturation, value = saturation * (1 + richer), value * (1 + brighter)
        return _to_rgb(hue + turn, saturation.clamp_(max=1), value.clamp_(max=1))


class RandomConvolution(ImageAugmentation):
    """With chance `p`, filters the image with a new Xavier-normal kernel (Lee et al. 2020)."""

    def __init__(
        self, kernel_size: Count = 3, p: Rate = 0.9, *, keys: Keys = None, layout: Layout = "auto"
    ) -> None:
        super().__init__(keys=keys, layout=layout)
        self.kernel_size, self.p = kernel_size, p
        if kernel_size % 2 == 0:
            raise ConfigError(
                f"RandomConvolution's kernel_size={kernel_size} has no middle, so it would move "
                "the image. Give an odd size."
            )

    def transform(self, batch: Tensor, view: Picture) -> Tensor:
        rows, depth, size = len(batch), view.depth, self.kernel_size
        kernels = self.rng.normal(0, (depth * size**2) ** -0.5, (rows, depth, depth, size, size))
        chosen = self.tensor(self.rng.random((rows, 1, 1, 1, 1)) < self.p)
        frames = view.split(batch)
        # Rows become groups of channels, so that one call gives each its own kernel.
        filtered = nn.functional.conv2d(
            frames.transpose(0, 1).flatten(1, 2),
            self.tensor(kernels).flatten(0, 1),
            padding=size // 2,
            groups=rows,
        )
        return torch.where(chosen, filtered.unflatten(1, (rows, depth)).transpose(0, 1), frames)


def _to_hsv(rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Hue in turns, saturation and value, from channels on axis 2."""
    red, green, blue = rgb.split(1, 2)
    value = torch.maximum(torch.maximum(red, green), blue)
    chroma = value - torch.minimum(torch.minimum(red, green), blue)
    others = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sextant = torch.where(value == red, green - blue, others) / chroma.clamp(min=1e-12)
    return sextant / 6, chroma / value.clamp(min=1e-12), value


def _to_rgb(hue: Tensor, saturation: Tensor, value: Tensor) -> Tensor:
    """A channel is full within a sixth of a turn of its own hue, and least beyond a third."""
    primaries = torch.arange(3, device=hue.device).view(3, 1, 1) / 3
    apart = hue - primaries
    fall = (6 * (apart - apart.round()).abs() - 1).clamp(0, 1)
    return value - value * saturation * fall
