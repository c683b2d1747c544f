"""Chooses and checks the device that an agent's networks live on."""

import torch

from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError

_SMALLEST_PICTURE = 36  # anything smaller, such as MiniGrid's grid, goes to an MLP


def choose_device(given: str | torch.device, obs: Codec) -> str:
    """By default a GPU for images if there is one. Small networks are faster on the CPU."""
    if given == "auto":
        has_image = any(
            leaf.is_image and max(leaf.shape) >= _SMALLEST_PICTURE for leaf in obs.leaves
        )
        return "cuda" if has_image and torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(given)
    except (RuntimeError, TypeError):
        raise ConfigError(f"There is no device {given!r}. Use 'auto', 'cpu' or 'cuda'.") from None
    if device.type == "cpu":
        return "cpu"
    try:
        torch.zeros(1, device=device).item()
    except Exception as error:  # each backend fails in its own way
        reason = str(error).partition("\n")[0][:120]
        raise ConfigError(
            f"device={str(device)!r} is not available here ({reason}). Use device='cpu'."
        ) from None
    return str(device)
