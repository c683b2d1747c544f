"""Several augmentations as one, and the choice of a default."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlkit.common.codec import Codec, Tree
from rlkit.common.module import Context
from rlkit.plugin.specs import bind_members, make_members
from rlkit.xplore.augmentation.base import Augmentation
from rlkit.xplore.augmentation.geometry import Shift
from rlkit.xplore.augmentation.noise import GaussianNoise
from rlkit.xplore.augmentation.views import is_picture


def default_augmentation(obs: Codec, frame_stack: int | None = None) -> Augmentation:
    """Shift if there is a picture, by less for one under 32 pixels, and otherwise noise."""
    sides = [sorted(x.shape)[-2] for x in obs.leaves if is_picture(x, obs, frame_stack)]
    return Shift(pad=min(max(min(sides) // 8, 1), 4)) if sides else GaussianNoise()


class Compose(Augmentation):
    """Applies `members` in order. Each is an augmentation, a name, or a dict of name and options.

    It builds its own copy of each, with its own generator, so one object can be listed twice.
    """

    def __init__(self, members: Sequence[Augmentation | str | Mapping[str, Any]]) -> None:
        self.members = make_members("Compose", Augmentation, members)
        self.config["members"] = tuple(member.fresh() for member in self.members)

    def setup(self, context: Context) -> None:
        self.members = bind_members(self.members, context)

    def augment(self, obs: Tree) -> Tree:
        for member in self.members:
            obs = member(obs)
        return obs

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "members": [m.state_dict() for m in self.members]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        for member, saved in zip(self.members, state["members"], strict=True):
            member.load_state_dict(saved)
