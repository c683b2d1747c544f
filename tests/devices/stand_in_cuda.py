"""CUDA's streams, pinned memory and graphs for the stand-in device, with their pitfalls.

A non-blocking copy lands only when its stream goes on or is waited for. A capture refuses to wait
for the host, and a replay runs the recorded kernels on the recorded memory, without any Python.
Torch's own `make_graphed_callables` runs on top of them.
"""

from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from rlkit.common import devices
from tests.devices.stand_in import NAME, Queue, backend


class Stream(Queue):
    side_copies = 0  # over all streams but the default one

    def __init__(self, device=None):
        self._pending = []

    def submit(self, work, *, transfer=False, waits=True):
        if transfer and not waits:
            Stream.side_copies += self is not DEFAULT
            work.func.__self__.zero_()  # until it lands
            return self._pending.append(work)
        self.synchronize()
        return work()

    def synchronize(self):
        while self._pending:
            self._pending.pop(0)()

    def wait_stream(self, other):
        other.synchronize()


class Graph(Queue):
    replays = 0  # over all graphs

    def __init__(self):
        self._kernels = []

    def submit(self, work, *, transfer=False, waits=True):
        if transfer:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        self._kernels.append((work, results := work()))
        return results

    def replay(self):
        Graph.replays += 1
        backend.queue.synchronize()
        for work, results in self._kernels:
            for kept, new in zip(tree_leaves(results), tree_leaves(work()), strict=True):
                if isinstance(kept, Tensor) and kept is not new:
                    kept.copy_(new)


DEFAULT = Stream()


@contextmanager
def stream(chosen):
    before, backend.queue = backend.queue, chosen
    try:
        yield
    finally:
        backend.queue = before


@contextmanager
def graph(recording, pool=None):
    """As torch's does, it stays on the capture's stream after a failure."""
    before, backend.queue = backend.queue, recording
    yield
    backend.queue = before


def install():
    """Call it before any agent is imported."""
    backend.queue = DEFAULT
    cuda = torch.cuda
    cuda.Stream, cuda.stream, cuda.CUDAGraph, cuda.graph = Stream, stream, Graph, graph
    cuda.current_stream = lambda device=None: backend.queue
    cuda.synchronize = DEFAULT.synchronize
    cuda.graphs.graph_pool_handle = tuple
    cuda.get_device_capability = lambda device=None: (8, 0)
    cuda.device = type("device", (nullcontext,), {})
    Tensor.pin_memory = Tensor.clone
    devices.gpu = lambda: NAME
