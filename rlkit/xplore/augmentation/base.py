"""What every augmentation is, and how one chooses the parts of an observation to act on."""

from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError, SpaceError, suggest
from rlkit.common.leaf import Leaf
from rlkit.common.module import Context, Module
from rlkit.common.transfers import send
from rlkit.xploit.encoder.image import Layout
from rlkit.xplore.augmentation.views import Picture, Values, is_codes, is_picture

Keys = str | tuple[str, ...] | None
View = TypeVar("View", Picture, Values)


class Augmentation(Module):
    """Changes a batch of observations at random, each row by its own draw from `rng`.

    It takes what an encoder takes: float32 tensors, nested as the space is, with bytes in [0, 1].
    It returns tensors of the same shapes, and never writes to those that it was given.
    """

    kind = "augmentation"

    def __call__(self, obs: Tree) -> Tree:
        if not self.built:
            raise ConfigError(
                f"This {type(self).__name__} has not been built. "
                "Call build(observation_space, action_space), or give it to an agent."
            )
        return self.augment(obs)

    def augment(self, obs: Tree) -> Tree:
        raise NotImplementedError

    def tensor(self, draws: np.ndarray) -> Tensor:
        """Moves draws to the device. They are made on the host, so every device gets the same."""
        dtype = torch.float32 if draws.dtype.kind == "f" else None
        tensor, device = torch.as_tensor(draws, dtype=dtype), self.context.device
        return tensor if device == "cpu" else send(tensor, device)


class Leafwise(Augmentation, Generic[View]):
    """Acts on the leaves that `keys` names, or else on all that suit it. The rest pass through."""

    needs: str  # what suits it, in words

    def __init__(self, *, keys: Keys = None, layout: Layout = "auto") -> None:
        self.keys = (keys,) if isinstance(keys, str) else keys
        self.layout = layout
        if self.keys == ():
            raise ConfigError(f"{type(self).__name__}'s keys name nothing. Leave them out.")

    def setup(self, context: Context) -> None:
        leaves = context.obs.leaves
        chosen = self._suited() if self.keys is None else self._named(self.keys)
        self._views: dict[int, View] = {leaves.index(leaf): self._view(leaf) for leaf in chosen}

    def augment(self, obs: Tree) -> Tree:
        leaves = self.context.obs.flatten(obs)
        for index, view in self._views.items():
            given = leaves[index]
            self._check(given, view.leaf)
            if len(given):
                leaves[index] = view.restore(self.transform(view.arrange(given), view))
        return self.context.obs.unflatten(leaves)

    def transform(self, batch: Tensor, view: View) -> Tensor:
        """The new values of one leaf, in the shape that `view.arrange` gave them."""
        raise NotImplementedError

    def _suits(self, leaf: Leaf) -> bool:
        raise NotImplementedError

    def _view(self, leaf: Leaf) -> View:
        raise NotImplementedError

    def _suited(self) -> list[Leaf]:
        obs = self.context.obs
        if chosen := [leaf for leaf in obs.leaves if self._suits(leaf)]:
            return chosen
        name = type(self).__name__
        if grid := next((leaf for leaf in obs.leaves if is_codes(leaf, obs)), None):
            raise SpaceError(
                f"{name} needs {self.needs}, but {grid.key}, {grid}, looks like MiniGrid's grid of "
                "codes, which it would turn into other objects. Observe rendered pixels, or if "
                f"this is a picture, give keys={self._key(grid)!r}."
            )
        boxes = [leaf for leaf in obs.leaves if leaf.kind == "Box"]
        advice = "Use GaussianNoise or AmplitudeScaling" if boxes else "Use no augmentation"
        if flat := next((leaf for leaf in boxes if 2 <= len(leaf.shape) <= 4), None):
            advice += f", or if {flat.key} is a picture, give keys={self._key(flat)!r}"
        raise SpaceError(f"{name} needs {self.needs}, but the observation is {obs}. {advice}.")

    def _named(self, keys: tuple[str, ...]) -> list[Leaf]:
        name, leaves = type(self).__name__, {self._key(x): x for x in self.context.obs.leaves}
        for key in keys:
            if key not in leaves:
                raise SpaceError(
                    f"{name}'s keys name {key!r}, which the observation lacks. "
                    f"{suggest(key, leaves)}"
                )
            if leaves[key].kind != "Box":
                raise SpaceError(
                    f"{name} needs {self.needs}, but {key!r} is {leaves[key]}. Take it out of keys."
                )
        return [leaf for key, leaf in leaves.items() if key in keys]

    def _key(self, leaf: Leaf) -> str:
        return leaf.key.removeprefix(f"{self.context.obs.name}.")

    def _check(self, given: Tensor, leaf: Leaf) -> None:
        if not isinstance(given, Tensor):
            found = f"a {type(given).__name__}"
        elif given.dtype != torch.float32 or given.shape[1:] != leaf.float_shape:
            found = f"{given.dtype} of shape {tuple(given.shape)}"
        else:
            return
        raise SpaceError(
            f"{type(self).__name__} takes {leaf.key} as a float32 tensor of shape batch × "
            f"{leaf.float_shape}, but got {found}. Pass it through rlkit.xploit.inputs.Inputs."
        )


class ImageAugmentation(Leafwise[Picture]):
    """Acts on pictures. `transform` gets (B, channels, height, width), whatever their layout."""

    needs = "an image of bytes"

    def check(self, picture: Picture) -> None:
        """Raises SpaceError if it cannot act on `picture`."""

    def _suits(self, leaf: Leaf) -> bool:
        return is_picture(leaf, self.context.obs, self.context.frame_stack)

    def _view(self, leaf: Leaf) -> Picture:
        picture = Picture.of(leaf, self.layout, self.context.frame_stack, type(self).__name__)
        self.check(picture)
        return picture


class ValueAugmentation(Leafwise[Values]):
    """Acts on any Box. `transform` gets (B, frames, values of one frame)."""

    needs = "a Box"

    def setup(self, context: Context) -> None:
        super().setup(context)
        if self.layout != "auto" and not any(view.picture for view in self._views.values()):
            raise SpaceError(
                f"{type(self).__name__}'s layout would be ignored, as it acts on no image of "
                f"{context.obs}. Leave it out."
            )

    def _suits(self, leaf: Leaf) -> bool:
        return leaf.kind == "Box" and not is_codes(leaf, self.context.obs)

    def _view(self, leaf: Leaf) -> Values:
        stack = self.context.frame_stack
        if is_picture(leaf, self.context.obs, stack):
            picture = Picture.of(leaf, self.layout, stack, type(self).__name__)
            return Values(leaf, picture.frames, picture)
        return Values(leaf, stack if stack and leaf.shape[:1] == (stack,) else 1)
