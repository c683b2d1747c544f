"""Checks that a torch device can be used."""

import importlib
from typing import Any

from rlkit.common.errors import ConfigError

#: Devices that torch knows only once their maker's package has been imported.
_PACKAGES = {"npu": "torch_npu"}


def gpu() -> str | None:
    """The accelerator that "auto" may choose. Any other is used only by name."""
    import torch

    return "cuda" if torch.cuda.is_available() else None


def is_cuda(device: str) -> bool:
    return device.startswith("cuda")


def check_device(given: Any) -> str:
    """The device's name. Torch is imported only for one that is not plainly the CPU."""
    if str(given) == "cpu":
        return "cpu"
    import torch

    if package := _PACKAGES.get(str(given).partition(":")[0]):
        try:
            importlib.import_module(package)
        except (ImportError, OSError, RuntimeError) as error:
            raise ConfigError(
                f"device={str(given)!r} needs the package {package}, which cannot be imported "
                f"({_reason(error)}). Install the release for torch {torch.__version__}, or use "
                "device='cpu'."
            ) from None
    try:
        device = torch.device(given)
    except (RuntimeError, TypeError, ValueError):
        raise ConfigError(
            f"There is no device {given!r}. Use 'auto', 'cpu', 'cuda' or another of torch's "
            "names, such as 'cuda:1', 'mps' or 'npu'."
        ) from None
    if device.type == "cpu":
        return "cpu"
    try:
        torch.zeros(1, device=device).item()
    except Exception as error:  # each backend fails in its own way
        raise ConfigError(
            f"device={str(device)!r} is not available here ({_reason(error)}). Use device='cpu'."
        ) from None
    return str(device)


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0][:120]
