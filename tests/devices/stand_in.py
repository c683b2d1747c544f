"""An accelerator that computes on the CPU, for finding misplaced tensors without a GPU.

It is a backend of torch's own (PrivateUse1), so its tensors are plain ones, and autograd, `.to`
and the refusal of `.numpy()` are the real thing. Like CUDA, it refuses an operation that mixes
devices. Like MPS, it has no float64. Its name starts with "cuda", so rlkit takes its CUDA paths,
for which `stand_in_cuda` supplies streams and graphs.

A backend cannot be removed again, so `install` is for a process of its own.
"""

from contextlib import nullcontext
from functools import cache, partial, partialmethod

import torch
from torch import Tensor
from torch.utils import backend_registration

NAME = "cudalike"
aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_INDEXING = {aten.index, aten.index_put_, aten._index_put_impl_}
_LIBRARIES = []


class Queue:
    """What has been asked of the device. `stand_in_cuda` puts others in its place."""

    def submit(self, work, *, transfer=False, waits=True):
        return work()


class Backend(backend_registration._DummyBackendModule):
    """What `torch.cuda` is to CUDA."""

    queue = Queue()
    generator = torch.Generator()

    def manual_seed(self, seed):
        self.generator.manual_seed(seed)

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def synchronize(self):
        self.queue.synchronize()

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]

    def device(self, device):
        return nullcontext()


backend = Backend()


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, backend)
    torch.autograd.set_multithreading_enabled(False)
    torch.UntypedStorage.clone = partialmethod(_clone, torch.UntypedStorage.clone)
    rest, ops, autocast = (torch.library.Library(name, "IMPL") for name in ("_", "aten", "aten"))
    _LIBRARIES.extend([rest, ops, autocast])
    rest.fallback(_compute, "PrivateUse1")
    rest.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    own = {
        aten.empty.memory_format: partial(_allocate, torch.empty),
        aten.empty_strided.default: partial(_allocate, torch.empty_strided),
        aten._copy_from.default: _copy,
        aten._local_scalar_dense.default: lambda x: x.cpu().item(),
        aten.resize_.default: _resize,
    }
    for op in (aten.view, aten.as_strided, aten._reshape_alias, aten.unfold):
        own[op.default] = partial(op.default.redispatch, _CPU)
    for op in (aten.set_.source_Storage_storage_offset, aten.set_.source_Storage):
        own[op] = partial(op.redispatch, _CPU)
    whole = aten.convolution, aten.convolution_backward, aten.native_layer_norm
    for op in whole:
        own[op.default] = partial(_compute, op.default)
    for op, kernel in own.items():
        ops.impl(op, kernel, "PrivateUse1")
    ops.impl(aten.native_dropout.default, _dropout, "PrivateUse1")
    ops.impl(aten._thnn_fused_gru_cell.default, _gru_cell, "AutogradPrivateUse1")
    ops.impl(aten._thnn_fused_lstm_cell.default, _lstm_cell, "AutogradPrivateUse1")
    for op in (aten.conv2d.default, aten.linear.default):
        autocast.impl(op, partial(_narrowed, op), "AutocastPrivateUse1")


def _on_device(host, into=None):
    """A tensor of the device on the memory of `host`."""
    if host.dtype is torch.float64:
        raise TypeError(f"{NAME} has no float64, as MPS has none.")
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), torch.device(NAME, 0), memory.nbytes()
    )
    storage.host = memory
    tensor = torch._C._acc.create_empty_tensor((0,), host.dtype) if into is None else into
    place = storage, host.storage_offset(), host.shape, host.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, *place)


def _on_host(tensor):
    if tensor.is_cpu:
        return tensor
    place = tensor.untyped_storage().host, tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype, device="cpu").set_(*place)


def _allocate(make, *shape, dtype=None, memory_format=None, **_):
    layout = {"memory_format": memory_format} if memory_format else {}
    return _on_device(make(*shape, dtype=dtype, device="cpu", **layout))


def _clone(storage, usual):
    """For `deepcopy`: a backend written in Python has no allocator for bare storages."""
    if storage.device.type != NAME:
        return usual(storage)
    return _on_device(
        torch.empty(0, dtype=torch.uint8).set_(storage.host.clone())
    ).untyped_storage()


def _resize(tensor, size, memory_format=None):
    return _on_device(_on_host(tensor).resize_(size), into=tensor)


def _copy(source, target, non_blocking=False):
    work = partial(_on_host(target).copy_, _on_host(source))
    backend.queue.submit(work, transfer=source.is_cpu or target.is_cpu, waits=not non_blocking)
    return target


def _narrowed(op, *args):
    with torch.autocast(NAME, enabled=False):
        return op(*_each(Tensor.bfloat16, args))


def _dropout(x, p, train):
    """The CPU's kernel would draw from the CPU's generator."""
    kept = torch.empty_like(x).bernoulli_(1 - p)
    return x * kept / (1 - p), kept.bool()


def _gru_cell(x, h, state, x_bias, h_bias):
    """Torch asks every accelerator for these two kernels, and has none for the CPU."""
    (xr, xz, xn), (hr, hz, hn) = (x + x_bias).chunk(3, 1), (h + h_bias).chunk(3, 1)
    new = (xn + (xr + hr).sigmoid() * hn).tanh()
    return new + (xz + hz).sigmoid() * (state - new), x.detach()


def _lstm_cell(x, h, cell, x_bias, h_bias):
    i, f, g, o = (x + x_bias + h + h_bias).chunk(4, 1)
    cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
    return o.sigmoid() * cell.tanh(), cell, x.detach()


def _each(change, value):
    """Torch's `tree_map_only`, in a fraction of the time."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, list | tuple):
        return [_each(change, item) for item in value]
    return value


def _compute(op, *args, **kwargs):
    """Runs the CPU's kernel on the same memory."""
    originals = {}

    def unwrap(tensor):
        # CUDA too takes a CPU scalar, and CPU indices into a tensor of its own.
        is_index = op.overloadpacket in _INDEXING and any(tensor is index for index in args[1])
        if tensor.is_cpu and tensor.dim() and not is_index:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {op} got one of shape "
                f"{tuple(tensor.shape)} on cpu, and others on {NAME}."
            )
        originals[id(host := _on_host(tensor))] = tensor
        return host

    def wrap(host):
        original = originals.get(id(host))
        if original is None:
            return _on_device(host)
        return original if original.shape == host.shape else _on_device(host, into=original)

    given, named = _each(unwrap, args), {k: _each(unwrap, v) for k, v in kwargs.items()}
    if op.overloadpacket is aten.remainder:  # its number was a tensor before it came to Python
        given[1] = torch.as_tensor(given[1])
    if named.get("device") is not None:
        named["device"] = "cpu"
    if _is_random(op):
        named["generator"] = backend.generator
    results = backend.queue.submit(partial(op, *given, **named))
    return tuple(_each(wrap, results)) if isinstance(results, tuple) else _each(wrap, results)


@cache
def _is_random(op):
    return any(argument.name == "generator" for argument in op._schema.arguments)
