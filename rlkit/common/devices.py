"""Checks that a torch device can be used."""

from typing import Any

from rlkit.common.errors import ConfigError


def check_device(given: Any) -> str:
    """The device's name. Torch is imported only for one that is not plainly the CPU."""
    if str(given) == "cpu":
        return "cpu"
    import torch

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
