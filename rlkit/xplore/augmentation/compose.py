"""Several augmentations as one, and the choice of a default."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.seeding import derive_seed
from rlkit.plugin.specs import make_module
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
        if not isinstance(members, list | tuple) or not members:
            raise ConfigError(
                f"Compose's members must be a list of augmentations, such as ['shift', 'cutout'], "
                f"but got {members!r}."
            )
        self.members = [_as_augmentation(member) for member in members]
        self.config["members"] = tuple(member.fresh() for member in self.members)

    def setup(self, context: Context) -> None:
        self.members = [
            member.fresh().bind(replace(context, seed=derive_seed(context.seed, place)))
            for place, member in enumerate(self.members)
        ]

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


def _as_augmentation(given: Any) -> Augmentation:
    member = make_module("augmentation", given) if isinstance(given, str | Mapping) else given
    if isinstance(member, Augmentation):
        return member
    hint = f" Write {given.__name__}()." if isinstance(given, type) else ""
    raise ConfigError(f"Compose takes augmentations or their names, but got {given!r}.{hint}")
