"""A multi-layer perceptron that runs natively where it can."""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from operator import attrgetter, is_
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import get_gradient_edge

from rlkit.common.internal import internal
from rlkit.common.network import Lean, is_hooked, is_watched
from rlkit.kernels.autograd import Gradients, attach, runs_natively
from rlkit.kernels.backend import native, why_not_native

__all__ = ["Activation", "Mlp"]

Activation = Literal["tanh", "relu", "elu", "gelu", "silu"]
_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "elu": nn.functional.elu,
    "gelu": nn.functional.gelu,
    "silu": nn.functional.silu,
}
_address = Tensor.data_ptr
_hooks_before, _hooks_after = map(attrgetter, ("_backward_hooks", "_post_accumulate_grad_hooks"))


class Mlp(Lean):
    """Linear layers of the given widths, input first, with an activation between them."""

    def __init__(
        self, widths: Sequence[int], activation: Activation, *, activate_last: bool = False
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(n, m) for n, m in pairwise(widths))
        self.activation, self.activate_last = activation, activate_last
        self._view: _View | None = None

    def orthogonal(self, last_gain: float) -> "Mlp":
        """Initialises with orthogonal weights of gain √2, `last_gain` in the last layer."""
        for layer in self._linears():
            nn.init.orthogonal_(layer.weight, last_gain if layer is self.layers[-1] else 2**0.5)
            nn.init.zeros_(layer.bias)
        return self

    def forward(self, x: Tensor, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `x` but not the weights."""
        view = self._current_view() if runs_natively(x) and x.dim() == 2 else None
        if view is None:
            return self._reference(x, frozen)
        threads = torch.get_num_threads()
        if not torch.is_grad_enabled():
            return torch.from_numpy(view.kernel.forward(x, threads))
        if any(map(_hooks_before, view.parameters)) or any(map(_hooks_after, view.parameters)):
            return self._reference(x, frozen)
        output, saved = view.kernel.forward_saving(x, threads)
        parameters, input_grad = () if frozen else view.parameters, x.requires_grad

        def pullback(grads: Sequence[np.ndarray], in_place: bool) -> Gradients:
            into, own = (None, []) if frozen else view.gradients(in_place)
            return view.kernel.backward(x, saved, grads[0], into, input_grad, threads), *own

        return attach((output,), pullback, x, *parameters)[0]

    def kernel(self) -> Callable[[np.ndarray], np.ndarray] | None:
        """`forward` on NumPy arrays, for acting. It holds until the parameters move."""
        usable = why_not_native() is None and not is_hooked(self)
        view = self._current_view() if usable else None
        return view.kernel.forward if view else None

    @internal
    def why_not_native(self) -> str | None:
        if self.activation not in ("tanh", "relu"):
            return f"there is no kernel for {self.activation}"
        for layer in self._linears():
            if type(layer) is not nn.Linear or set(layer._parameters) != {"weight", "bias"}:
                return "a layer is not a plain Linear"
            if is_watched(layer):
                return "a layer has a hook"
        for parameter in self.parameters():
            if not parameter.is_cpu or parameter.dtype is not torch.float32:
                return f"its weights are {parameter.dtype} on {parameter.device}"
            if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
                return "a weight has a hook"
        return why_not_native()

    def _reference(self, x: Tensor, frozen: bool) -> Tensor:
        layers = self._linears()
        for layer in layers:
            if frozen:
                x = nn.functional.linear(x, layer.weight.detach(), layer.bias.detach())
            else:
                x = layer(x)
            if self.activate_last or layer is not layers[-1]:
                x = _FUNCTIONS[self.activation](x)
        return x

    def _current_view(self) -> "_View | None":
        view = self._view
        if view is None or not view.is_current():
            view = self._view = None if self.why_not_native() else _View(self)
        return view

    def _linears(self) -> list[Any]:
        return list(self.layers)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_view": None}


class _View:
    """The kernel's view of an Mlp's parameters, and of their gradients."""

    def __init__(self, mlp: Mlp) -> None:
        self.parameters = [p for layer in mlp._linears() for p in (layer.weight, layer.bias)]
        self._addresses = list(map(_address, self.parameters))
        tables: list[Any] = [mlp.layers._modules]
        for layer in mlp._linears():
            tables += [layer._parameters, layer._forward_hooks, layer._forward_pre_hooks]
            tables += [layer._backward_hooks, layer._backward_pre_hooks]
        self._tables = [table.values() for table in tables]  # live views
        self._contents = list(chain(*self._tables))
        self._options = mlp.activation, mlp.activate_last
        self.kernel = self._over([p.detach().numpy() for p in self.parameters])
        # Held so that torch does not make and free a node for each parameter at every pass.
        with torch.inference_mode(False), torch.enable_grad():
            self._edges = [get_gradient_edge(p) for p in self.parameters if p.requires_grad]
        self._grad_addresses: list[int] = []
        self._grads = self.kernel

    def is_current(self) -> bool:
        """Whether no layer or parameter has been replaced or moved, and no hook added."""
        contents = list(chain(*self._tables))
        return (
            len(contents) == len(self._contents)
            and all(map(is_, contents, self._contents))
            and list(map(_address, self.parameters)) == self._addresses
        )

    def gradients(self, in_place: bool) -> tuple[Any, list[np.ndarray]]:
        """Where the kernel adds gradients: the `.grad`s if it may, or else new arrays."""
        if in_place:
            grads = [p.grad for p in self.parameters if p.requires_grad and p.grad is not None]
            if len(grads) == len(self.parameters):
                addresses = list(map(_address, grads))
                if addresses != self._grad_addresses:
                    self._grads = self._over([grad.numpy() for grad in grads])
                    self._grad_addresses = addresses
                return self._grads, []
        own = [np.zeros(p.shape, np.float32) for p in self.parameters]
        return self._over(own), own

    def _over(self, arrays: list[np.ndarray]) -> Any:
        return native.nn.Mlp(arrays[0::2], arrays[1::2], *self._options)
