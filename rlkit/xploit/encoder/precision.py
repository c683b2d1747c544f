"""Where learning in bfloat16 can be faster than in float32."""

import warnings
from typing import Literal

import torch

from rlkit.common.devices import is_cuda
from rlkit.common.errors import RlkitWarning

Precision = Literal["auto", "float32", "bfloat16"]


def learns_in_bfloat16(precision: Precision, device: str, owner: str) -> bool:
    """Warns and does not refuse, so that a checkpoint opens on any machine."""
    if precision == "float32":
        return False
    if precision == "auto":
        return is_cuda(device) and _has_bfloat16(device)
    if not (able := _has_bfloat16(device)):
        warnings.warn(
            f"{owner} has precision='bfloat16', but the device {device!r} has no instructions for "
            "it, and emulating them is slower. It will learn in float32. Leave the option out.",
            RlkitWarning,
            stacklevel=2,
        )
    return able


def _has_bfloat16(device: str) -> bool:
    if is_cuda(device):
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if not hasattr(torch.cpu, "get_capabilities"):  # an older torch
        return torch.cpu._is_avx512_bf16_supported()
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
