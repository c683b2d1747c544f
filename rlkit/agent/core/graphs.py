"""CUDA graphs of the networks' forward and backward passes in an update.

An update reads its losses on the host, so it cannot be captured whole. Its CNNs and MLPs can, and
they launch most of its kernels.
"""

import gc
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from rlkit.common.devices import is_cuda
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.network import is_hooked
from rlkit.kernels.convnet import ConvNet
from rlkit.kernels.mlp import Mlp

_REPEATS = 3  # a pass is captured when it comes for the third time, so odd shapes are not
_MOST = 6  # graphs of one network: each keeps its activations' memory
_TOLERANCE = 0.05  # of the norm. It tells a broken graph from rounding, even in bfloat16
#: Layers that draw no random numbers, keep no statistics and never wait for the host.
_PLAIN = (
    *(ConvNet, Mlp, nn.Sequential, nn.ModuleList, nn.Linear, nn.Conv2d, nn.MaxPool2d),
    *(nn.LayerNorm, nn.Flatten, nn.ReLU, nn.ELU, nn.Tanh),
)


class Graphs:
    """Stands in for the `forward` of each ConvNet and Mlp in `actor`, inside `replaying`."""

    def __init__(self, actor: nn.Module, device: str) -> None:
        self.device = device
        self.failure: str | None = None
        self.busy = False  # with a capture, which holds any network inside that one too
        self._networks = [_Graphed(m, self) for m in actor.modules() if type(m) in (ConvNet, Mlp)]

    def __len__(self) -> int:
        return sum(len(network.graphs) for network in self._networks)

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """For one update."""
        ready = [] if self.failure else [n for n in self._networks if n.get_ready()]
        for network in ready:
            vars(network.module)["forward"] = network
        try:
            yield
        finally:
            for network in ready:
                del vars(network.module)["forward"]
                if self.failure:
                    network.graphs.clear()

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Only the garbage collector frees a dropped graph, and amid a capture that breaks it."""
        collects, self.busy = gc.isenabled(), True
        gc.disable()
        try:
            yield
        except Exception as error:  # whatever it was, the plain pass may still work
            self._give_up(error)
        finally:
            self.busy = False
            if collects:
                gc.enable()

    def _give_up(self, error: Exception) -> None:
        self.failure = "a capture failed: " + str(error).partition("\n")[0][:200]
        warnings.warn(
            f"Updates go on without CUDA graphs, as {self.failure}. To do without them from the "
            "start, give cuda_graphs=False.",
            RlkitWarning,
            stacklevel=4,
        )


def why_no_graphs(context: Any) -> str | None:
    if not is_cuda(context.device):
        return f"the device is {context.device}"
    if context.backbone is not None:  # whose thread may use the GPU amid a capture
        return "a language agent's passes vary in shape"
    return None if context.options.get("cuda_graphs", True) else "cuda_graphs=False"


class _Graphed:
    """One network's graphs. Each pass of an update has its own, as its backward may come later."""

    def __init__(self, module: nn.Module, owner: Graphs) -> None:
        self.module, self._owner = module, owner
        self.graphs: dict[Hashable, Callable[..., Tensor]] = {}
        self._seen: Counter[Hashable] = Counter()
        self._in_this_update: Counter[Hashable] = Counter()
        self._weights: dict[str, Tensor] = {}
        self._layout: list[Any] = []

    def get_ready(self) -> bool:
        """Whether it can be captured. Graphs are dropped if its layers or weights have changed."""
        layers = list(self.module.modules())
        if not all(map(_is_plain, layers)):
            return False
        self._weights = dict(self.module.named_parameters())
        layout = [*layers, *((p.data_ptr(), p.requires_grad) for p in self._weights.values())]
        if layout != self._layout:
            self._layout = layout
            self.graphs.clear()
            self._seen.clear()
        self._in_this_update.clear()
        return True

    def __call__(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        graph = None
        if torch.is_grad_enabled() and not (self._owner.busy or self._owner.failure):
            graph = self._graph_for(x, args, kwargs)
        if graph is None:
            return type(self.module).forward(self.module, x, *args, **kwargs)
        output = graph(x, *self._weights.values())
        output.register_hook(_OneBackward())
        return output.clone()  # the next replay overwrites its result

    def _graph_for(self, x: Tensor, args: Any, kwargs: Any) -> Callable[..., Tensor] | None:
        if not (
            len(x) and (x.requires_grad or any(p.requires_grad for p in self._weights.values()))
        ):
            return None
        narrow = torch.is_autocast_enabled(x.device.type)
        kind = x.shape, x.dtype, x.requires_grad, narrow, args, *kwargs.items()
        self._in_this_update[kind] += 1
        key = kind, self._in_this_update[kind]
        if key not in self.graphs and len(self.graphs) < _MOST:
            self._seen[key] += 1
            if self._seen[key] >= _REPEATS:
                with self._owner.capturing():
                    self.graphs[key] = self._capture(x, args, kwargs)
        return self.graphs.get(key)

    def _capture(self, x: Tensor, args: Any, kwargs: Any) -> Callable[..., Tensor]:
        names, device = list(self._weights), self._owner.device

        def plain(x: Tensor, *weights: Tensor) -> Tensor:
            given = dict(zip(names, weights, strict=True))
            return functional_call(self.module, given, (x, *args), kwargs)

        def inputs(x: Tensor) -> tuple[Tensor, ...]:
            """On the weights' memory, but apart from the update's autograd graph and stream."""
            return tuple(
                t.detach().requires_grad_(t.requires_grad) for t in (x, *self._weights.values())
            )

        blank = torch.zeros_like(x, requires_grad=x.requires_grad)
        # Leaving the outer block restores the stream, which a capture that fails does not.
        with torch.cuda.device(device), torch.cuda.stream(torch.cuda.current_stream(device)):
            graph: Any = torch.cuda.make_graphed_callables(
                plain, inputs(blank), allow_unused_input=True
            )
        for got, wanted in zip(_results(graph, inputs(x)), _results(plain, inputs(x)), strict=True):
            if not (got - wanted).norm() <= _TOLERANCE * wanted.norm():
                raise RuntimeError("its replay differs from the plain pass")
        return graph


class _OneBackward:
    """A replayed backward pass overwrites its activations, and has no derivative of its own.

    Torch would give a wrong gradient for the first, and none for the second, without an error.
    """

    _done = False

    def __call__(self, grad: Tensor) -> None:
        if self._done or torch.is_grad_enabled():
            what = "a second backward pass" if self._done else "a second derivative"
            raise ConfigError(
                f"This update takes {what} through a network, which a CUDA graph cannot give. "
                "Give cuda_graphs=False."
            )
        self._done = True


def _results(network: Callable[..., Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The output, and the gradients of its squares, in float32."""
    output = network(*inputs).float()
    learning = [t for t in inputs if t.requires_grad]
    grads = torch.autograd.grad(output.square().sum(), learning, materialize_grads=True)
    return [output.detach(), torch.cat([grad.flatten().float() for grad in grads])]


def _is_plain(layer: nn.Module) -> bool:
    known = type(layer) in _PLAIN or type(layer).__module__.startswith("rlkit.xploit.encoder.")
    watched = is_hooked(layer) or layer._backward_hooks or layer._backward_pre_hooks
    return known and not watched and "forward" not in vars(layer)
