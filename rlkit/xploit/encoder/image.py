"""Works out where an image's channels are, for convolutional encoders."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from rlkit.common.codec import Codec
from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf

Layout = Literal["auto", "chw", "hwc"]


@dataclass(frozen=True)
class ImageShape:
    """An observation as (channels, height, width). A leading stack axis joins the channels."""

    channels: int
    height: int
    width: int
    channels_last: bool

    @staticmethod
    def of(obs: Codec, layout: Layout, owner: str) -> "ImageShape":
        leaf = obs.leaves[0]
        if obs.nested or leaf.kind != "Box" or not 2 <= len(leaf.shape) <= 4:
            other = "CombinedEncoder" if obs.nested else "MlpEncoder"
            raise SpaceError(f"{owner} needs an image, but the observation is {obs}. Use {other}.")
        if len(leaf.shape) == 2:
            return ImageShape(1, leaf.shape[0], leaf.shape[1], channels_last=False)
        *stack, first, middle, last = leaf.shape
        if layout == "auto":
            # Channels are the one end that is clearly shorter than both other axes.
            leads, trails = first < min(middle, last), last < min(first, middle)
            if not (leads or trails) or (min(first, last) > 16 and min(first, last) * 2 > middle):
                raise SpaceError(
                    f"{owner} cannot tell which axis of {leaf.key}, {leaf}, holds the channels. "
                    f"Use encoder={owner}(layout='chw') or layout='hwc'."
                )
            layout = "chw" if leads else "hwc"
        if layout == "chw":
            return ImageShape(math.prod(stack) * first, middle, last, channels_last=False)
        return ImageShape(math.prod(stack) * last, first, middle, channels_last=True)

    def arrange(self, images: Tensor) -> Tensor:
        """A batch as (B, channels, height, width)."""
        if self.channels_last:
            images = images.movedim(-1, -3)
        return images.reshape(-1, self.channels, self.height, self.width)


def is_grid(leaf: Leaf, longest: int) -> bool:
    """Whether it may be MiniGrid's (object, colour, state) cells, with no side over `longest`."""
    return (
        leaf.is_image
        and leaf.path in ((), ("image",))
        and len(leaf.shape) in (3, 4)
        and leaf.shape[-1] == 3
        and max(leaf.shape[-3:]) <= longest
    )
