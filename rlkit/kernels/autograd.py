"""Native kernels as nodes of torch's graph.

A kernel's result is an ordinary tensor, and `loss.backward()` passes through it. Torch's engine
costs more than a small network's arithmetic, though, so `backward` walks the native nodes itself
and calls the engine only for what is left.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels.backend import why_not_native

Gradients: TypeAlias = Sequence[np.ndarray | None]
#: Maps the outputs' gradients to the inputs'. With its flag set, it may instead add a parameter's
#: gradient straight to `.grad` and leave it out of the result.
Pullback: TypeAlias = Callable[[Sequence[np.ndarray], bool], Gradients]

# Whether the engine is known to be filling `.grad`, which under `torch.autograd.grad` it is not.
_accumulating = ContextVar("accumulating", default=False)


class no_grad:
    """`torch.no_grad` as a `with` block, in a fifth of the time."""

    __slots__ = ("_before",)

    def __enter__(self) -> None:
        self._before = torch.is_grad_enabled()
        torch._C._set_grad_enabled(False)

    def __exit__(self, *_: object) -> None:
        torch._C._set_grad_enabled(self._before)


def runs_natively(tensor: Tensor) -> bool:
    """Whether kernels are on and can read `tensor`. Tracers pass subclasses, which they cannot."""
    return (
        why_not_native() is None
        and type(tensor) is Tensor
        and tensor.is_cpu
        and tensor.dtype is torch.float32
    )


def attach(outputs: Sequence[np.ndarray], pullback: Pullback, *inputs: Tensor) -> Sequence[Tensor]:
    """A kernel's outputs as tensors that depend on `inputs` through `pullback`."""
    return _apply((outputs, pullback, inputs), *inputs)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.native_call = call
        return tuple(map(torch.from_numpy, call[0]))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "Native kernels have no second derivative. "
                "Compute this loss inside `with rlkit.kernels.references():`."
            )
        results = ctx.native_call[1]([g.numpy(force=True) for g in grads], _accumulating.get())
        tensors = [None if result is None else torch.from_numpy(result) for result in results]
        return None, *tensors, *[None] * (len(ctx.native_call[2]) - len(tensors))


# Function.apply spends microseconds on support for functorch, which these nodes do not offer.
_apply = super(torch.autograd.Function, _Kernel).apply


def backward(*losses: Tensor) -> None:
    """Does what `sum(losses).backward()` does."""
    waiting: dict[Any, dict[int, tuple[Tensor, np.ndarray]]] = {}  # by native node and output
    roots: list[Tensor] = []  # for the engine
    root_grads: list[Tensor | None] = []

    def send(tensor: Tensor, grad: np.ndarray) -> None:
        source = tensor.grad_fn
        if hasattr(source, "native_call"):
            slots, slot = waiting.setdefault(source, {}), tensor.output_nr
            slots[slot] = tensor, np.asarray(slots[slot][1] + grad) if slot in slots else grad
        elif source is None and tensor.grad is not None:
            tensor.grad.numpy()[...] += grad
        else:
            roots.append(tensor)
            root_grads.append(torch.from_numpy(grad))

    for loss in losses:
        if hasattr(loss.grad_fn, "native_call"):
            send(loss, _ONE)
        elif loss.requires_grad or not any(other.requires_grad for other in losses):
            roots.append(loss)
            root_grads.append(None)
    while waiting:
        # Taking the newest node first lets a shared one gather all its gradients before it runs.
        node = max(waiting, key=_age) if len(waiting) > 1 else next(iter(waiting))
        received = waiting.pop(node)
        if roots and any(root.grad_fn and _age(root.grad_fn) > _age(node) for root in roots):
            # The engine may come to this node too, and it should run only once.
            for tensor, gathered in received.values():
                roots.append(tensor)
                root_grads.append(torch.tensor(gathered))
            continue
        outputs, pullback, inputs = node.native_call
        grads = [
            received[i][1] if i in received else np.zeros_like(o) for i, o in enumerate(outputs)
        ]
        for tensor, grad in zip(inputs, pullback(grads, True), strict=False):
            if grad is not None and tensor.requires_grad:
                send(tensor, grad)
    if roots:
        _run_engine(roots, root_grads)


def _run_engine(roots: list[Tensor], grads: list[Any]) -> None:
    token = _accumulating.set(True)
    try:
        torch.autograd.backward(roots, grads)
    finally:
        _accumulating.reset(token)


def scaled(grad: np.ndarray, by: np.ndarray) -> np.ndarray:
    """For a loss's pullback: its gradient times that of whatever the loss went into."""
    return grad if by is _ONE else grad * by


def _age(node: Any) -> int:
    return node._sequence_nr()


_ONE = np.ones((), np.float32)
