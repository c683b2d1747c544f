"""Copies from the host to an accelerator."""

import warnings

import torch
from torch import Tensor

from rlkit.common.devices import is_cuda
from rlkit.common.errors import RlkitWarning

#: The devices whose copies are no longer pinned, each with the reason.
UNPINNED: dict[str, str] = {}


def why_not_pinned(device: str) -> str | None:
    return UNPINNED.get(device) if is_cuda(device) else f"the device is {device}"


def send(tensor: Tensor, device: str) -> Tensor:
    """A copy on the device, where float64 becomes float32, as MPS has nothing wider.

    On CUDA it goes through pinned memory and is only queued on the current stream. Torch keeps
    that memory until the copy is over, so `tensor` may change at once.
    """
    if tensor.dtype is torch.float64:
        tensor = tensor.float()
    if why_not_pinned(device) is None:
        try:
            pinned = tensor.contiguous().pin_memory()
        except RuntimeError as error:
            reason = UNPINNED[device] = "pinning failed: " + str(error).partition("\n")[0]
            warnings.warn(
                f"Copies to {device} will be slower, as {reason}", RlkitWarning, stacklevel=2
            )
        else:
            return pinned.to(device, non_blocking=True)
    return tensor.to(device)
