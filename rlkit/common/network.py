"""The base of modules that have weights, and what moves arrays in and out of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.actions import Arrays
from rlkit.common.module import Context, Module
from rlkit.common.transfers import send

__all__ = ["Kernel", "Network", "kernel_of", "to_tensor"]

Kernel = Callable[..., Any]
_GLOBAL_HOOKS = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks


class _Child:
    """Finds a submodule at once. Torch's `__getattr__` runs only after a lookup has failed."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, module: nn.Module | None, owner: type) -> Any:
        try:
            return module._modules[self.name]  # type: ignore[union-attr]
        except KeyError:
            raise AttributeError(self.name) from None


class Lean(nn.Module):
    """A torch module that skips torch's machinery for hooks while it has none, and for lookups.

    That machinery takes longer than a small native network does.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, nn.Module) and not hasattr(type(self), name):
            setattr(type(self), name, _Child(name))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or self._compiled_call_impl
            or (args and type(args[0]) is not Tensor)  # a tracer needs to see each call
            or _GLOBAL_HOOKS[0]
            or _GLOBAL_HOOKS[1]
        ):
            return super().__call__(*args, **kwargs)
        return self.forward(*args, **kwargs)


class Network(Lean, Module):
    """A module that is also a torch module. Its `setup` runs with torch's generator seeded."""

    def __init__(self) -> None:
        super().__init__()

    def bind(self, context: Context) -> Self:
        with seeded(context.seed), seeded_on(context.device, context.seed):
            super().bind(context)
        return self.to(context.device)

    def kernel(self) -> Kernel | None:
        """What this module does when acting, as a function on NumPy arrays; None if it has none."""
        return None


def kernel_of(network: Network, *methods: str) -> Kernel | None:
    """The network's kernel, unless a subclass or a hook has changed the methods it stands for."""
    changed = any(name in vars(network) for name in methods) or is_hooked(network)
    cls: type = type(network)
    return None if changed or not _kernel_is_current(cls, methods) else network.kernel()


def is_hooked(module: nn.Module) -> bool:
    return bool(module._forward_hooks or module._forward_pre_hooks)


def is_watched(module: nn.Module) -> bool:
    """Whether it has a hook on either pass."""
    return is_hooked(module) or bool(module._backward_hooks or module._backward_pre_hooks)


@cache
def _kernel_is_current(cls: type, methods: tuple[str, ...]) -> bool:
    for ancestor in cls.__mro__:
        if "kernel" in vars(ancestor):
            return True
        if any(name in vars(ancestor) for name in methods):
            break
    return False


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds torch's global CPU generator for the enclosed code alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def seeded_on(device: str, seed: int) -> Iterator[None]:
    """Likewise for an accelerator's generator. For the CPU it does nothing."""
    if device == "cpu":
        yield
        return
    backend = torch.get_device_module(device)
    before = backend.get_rng_state(device)
    with backend.device(device) if ":" in device and hasattr(backend, "device") else nullcontext():
        backend.manual_seed(seed)  # of the current device
    try:
        yield
    finally:
        backend.set_rng_state(before, device)


def to_tensor(array: np.ndarray, device: str) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device == "cpu" else send(tensor, device)


def to_tensors(state: Mapping[str, Any]) -> dict[str, Any]:
    """A state dict as a checkpoint returns it, made ready for `load_state_dict`."""
    return {k: torch.from_numpy(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}


class Tensors(Arrays):
    """Torch's spelling of the action codec's operations."""

    def __init__(self, device: str) -> None:
        self.device = device

    def constant(self, value: np.ndarray) -> Tensor:
        return torch.tensor(value.tolist(), dtype=torch.float32, device=self.device)

    def cast(self, array: Tensor, dtype: np.dtype) -> Tensor:
        return array.to(_TORCH_DTYPES[dtype])

    def clip(self, array: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(array, low), high)

    def join(self, arrays: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(arrays), 1)


_TORCH_DTYPES = {np.dtype(code): getattr(torch, np.dtype(code).name) for code in "?bBhHiIlLqQefd"}
