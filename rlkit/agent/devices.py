"""Chooses the device that an agent's networks live on."""

import torch

from rlkit.common.codec import Codec
from rlkit.common.devices import check_device

_SMALLEST_PICTURE = 36  # anything smaller, such as MiniGrid's grid, goes to an MLP


def choose_device(given: str | torch.device, obs: Codec) -> str:
    """By default a GPU for images if there is one. Small networks are faster on the CPU."""
    if given == "auto":
        has_image = any(
            leaf.is_image and max(leaf.shape) >= _SMALLEST_PICTURE for leaf in obs.leaves
        )
        return "cuda" if has_image and torch.cuda.is_available() else "cpu"
    return check_device(given)
