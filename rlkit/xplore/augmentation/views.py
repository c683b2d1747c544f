"""Finds the pictures and frames in an observation, and brings every layout to one shape."""

from dataclasses import dataclass

from gymnasium import spaces
from torch import Tensor

from rlkit.common.codec import Codec
from rlkit.common.errors import SpaceError
from rlkit.common.internal import internal
from rlkit.common.leaf import Leaf
from rlkit.xploit.encoder.image import ImageShape, Layout, is_grid

# The longest side of a grid of codes. With MiniGrid's other keys beside it, there is less doubt.
_LARGEST_GRID, _LARGEST_BARE_GRID = 35, 11


def is_codes(leaf: Leaf, obs: Codec) -> bool:
    """Whether this looks like MiniGrid's (object, colour, state) cells, or a stack of them."""
    keyed = any(other.path[:1] in (("mission",), ("direction",)) for other in obs.leaves)
    return is_grid(leaf, _LARGEST_GRID if keyed else _LARGEST_BARE_GRID)


def is_picture(leaf: Leaf, obs: Codec, frame_stack: int | None) -> bool:
    stacked_vectors = leaf.shape[:-1] == (frame_stack,)
    return leaf.is_image and len(leaf.shape) <= 4 and not (stacked_vectors or is_codes(leaf, obs))


@dataclass(frozen=True)
class Picture:
    """A leaf as (B, channels, height, width). Its channels are `frames` frames of `depth` each."""

    leaf: Leaf
    shape: ImageShape
    depth: int  # 3 for colour, and 1 for anything else

    @staticmethod
    def of(leaf: Leaf, layout: Layout, frame_stack: int | None, owner: str) -> "Picture":
        if not 2 <= len(leaf.shape) <= 4:
            raise SpaceError(
                f"{owner} needs an image, but {leaf.key} is {leaf}. Take it out of keys."
            )
        try:
            shape = ImageShape.of(Codec(spaces.Box(0, 1, leaf.shape)), layout, owner)
        except SpaceError:
            raise SpaceError(
                f"{owner} cannot tell which axis of {leaf.key}, {leaf}, holds the channels. "
                "Give it layout='chw' or layout='hwc'."
            ) from None
        stack = leaf.shape[0] if len(leaf.shape) == 4 else frame_stack or 1
        return Picture(leaf, shape, 1 if shape.channels % (3 * stack) else 3)

    @property
    def frames(self) -> int:
        return self.shape.channels // self.depth

    @property
    def sides(self) -> tuple[int, int]:
        return self.shape.height, self.shape.width

    @internal
    def arrange(self, batch: Tensor) -> Tensor:
        return self.shape.arrange(batch)

    def restore(self, images: Tensor) -> Tensor:
        """The inverse of `arrange`."""
        if not self.shape.channels_last:
            return images.reshape(-1, *self.leaf.shape).contiguous()
        *stack, height, width, channels = self.leaf.shape
        return images.reshape(-1, *stack, channels, height, width).movedim(-3, -1).contiguous()

    def split(self, images: Tensor) -> Tensor:
        """Arranged images as (B, frames, depth, height, width), which `restore` takes too."""
        return images.unflatten(1, (self.frames, self.depth))

    def __str__(self) -> str:
        return f"{self.leaf.key}, {self.leaf},"


@dataclass(frozen=True)
class Values:
    """A leaf as (B, frames, values of one frame)."""

    leaf: Leaf
    frames: int
    picture: Picture | None = None

    @internal
    def arrange(self, batch: Tensor) -> Tensor:
        batch = self.picture.arrange(batch) if self.picture else batch
        return batch.reshape(len(batch), self.frames, -1)

    def restore(self, values: Tensor) -> Tensor:
        if self.picture:
            return self.picture.restore(values)
        return values.reshape(-1, *self.leaf.float_shape)
