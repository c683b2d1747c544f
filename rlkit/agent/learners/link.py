"""The learners' own process group, apart from any that the program has made."""

import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rlkit.common.errors import ClusterError

dist: Any = torch.distributed  # what it has depends on how torch was built
LOOPBACK = "127.0.0.1"
PATIENCE = timedelta(minutes=5)  # with a learner that neither answers nor hangs up
FOREVER = timedelta(days=365)


class LinkError(ClusterError):
    """Another learner has gone."""


class Link:
    """Messages go by gloo. Sums on GPUs go by NCCL, if each learner has a GPU to itself.

    `host` is the address to listen on. With None, gloo goes by GLOO_SOCKET_IFNAME or the hostname.
    """

    def __init__(self, store: Any, rank: int, size: int, host: str | None, device: str) -> None:
        self.rank, self.size, self.device = rank, size, device
        self._nccl: Any = None
        gloo = dist.ProcessGroupGloo
        with _watched():
            if host is None:
                self._gloo = gloo(store, rank, size, PATIENCE)
            else:
                options = gloo._Options()
                options._devices, options._timeout = [gloo.create_device(hostname=host)], PATIENCE
                self._gloo = gloo(store, rank, size, options)
        gpus = self._gpus()
        #: Whether two learners are on one GPU.
        self.crowded = len(set(gpus)) < len(gpus)
        if len(set(gpus)) == size and dist.is_nccl_available():
            options = dist.ProcessGroupNCCL.Options()
            options._timeout = PATIENCE
            self._nccl = dist.ProcessGroupNCCL(dist.PrefixStore("nccl", store), rank, size, options)
            self.add_up(torch.zeros(1, device=device))  # it connects at its first use

    def add_up(self, tensor: Tensor) -> Tensor:
        """Replaces a contiguous tensor with the sum of every learner's."""
        with _watched():
            if self._nccl is not None and tensor.is_cuda:
                self._gloo.barrier().wait()  # gloo notices a dead learner, where NCCL would wait
                self._nccl.allreduce([tensor]).wait()
                return tensor
            on_host = tensor.cpu()
            self._gloo.allreduce([on_host]).wait()
        return tensor if tensor.is_cpu else tensor.copy_(on_host)

    def send(self, rank: int, message: Any) -> None:
        buffer = io.BytesIO()
        _Packer(buffer, pickle.HIGHEST_PROTOCOL).dump(message)
        data = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
        with _watched():
            for part in (torch.tensor([len(data)]), data):
                self._gloo.send([part], rank, 0).wait(PATIENCE)

    def receive(self, rank: int, patience: timedelta = PATIENCE) -> Any:
        """The next message from that learner, with its tensors on this one's device."""
        length = torch.zeros(1, dtype=torch.int64)
        with _watched():
            self._gloo.recv([length], rank, 0).wait(patience)
            data = torch.empty(int(length), dtype=torch.uint8)
            self._gloo.recv([data], rank, 0).wait(PATIENCE)
        return _Unpacker(io.BytesIO(data.numpy().data), self.device).load()

    def close(self) -> None:
        """Hangs up, which the other learners notice."""
        if self._nccl is not None:
            self._nccl.abort()
        self._gloo = self._nccl = None

    def _gpus(self) -> list[tuple[int, ...]]:
        """The UUID of each learner's, if it has one."""
        names = torch.zeros(self.size, 16, dtype=torch.int64)
        if self.device.startswith("cuda"):
            properties: Any = torch.cuda.get_device_properties(self.device)
            names[self.rank] = torch.tensor(list(properties.uuid.bytes))
        return [tuple(name) for name in self.add_up(names).tolist() if any(name)]


@contextmanager
def _watched() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise LinkError(f"A learner is out of reach: {str(error).strip():.200}") from None


class _Packer(pickle.Pickler):
    """Torch would pickle all that a slice is a view of, and slowly."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return NotImplemented
        plain = value.float() if value.dtype is torch.bfloat16 else value
        return _tensor, (plain.numpy(force=True), value.dtype)


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, device: str) -> None:
        super().__init__(file)
        self._device = device

    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        found = super().find_class(module, name)
        return partial(_tensor, device=self._device) if found is _tensor else found


def _tensor(array: Any, dtype: torch.dtype, device: str = "cpu") -> Tensor:
    return torch.from_numpy(array).to(device, dtype)
