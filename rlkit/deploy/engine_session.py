"""Runs a TensorRT engine, with calls common to 8.6, 10, 11 and RTX."""

import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.errors import ExportError, SpaceError
from rlkit.common.options import Natural, check_value
from rlkit.deploy.cuda import Gpu
from rlkit.deploy.description import MALFORMED, unreadable
from rlkit.deploy.engine import BatchProfile, Runtime
from rlkit.deploy.engine_contexts import EngineContexts
from rlkit.deploy.engine_runtime import EngineRuntime


class EngineSession:
    """An engine on one GPU. `description` is its JSON, and `source` names its file in errors.

    Calls from several threads take turns, because they share the buffers.
    """

    def __init__(
        self,
        plan: bytes,
        description: Mapping[str, Any],
        source: str,
        *,
        device: int = 0,
        cuda_graphs: bool = True,
        runtime: Runtime | None = None,
    ) -> None:
        device = check_value("device", device, Natural)
        cuda_graphs = check_value("cuda_graphs", cuda_graphs, bool)
        runtime = check_value("runtime", runtime, Runtime | None)
        try:
            name, version = str(description["runtime"]), str(description["runtime_version"])
            batch = BatchProfile.from_json(description["batch"])
            inputs, outputs = (_ports(description[side], batch) for side in ("inputs", "outputs"))
        except MALFORMED as error:
            raise unreadable(source, error) from error
        opener = EngineRuntime(name, version, source, runtime)
        self._source, self._batch, self._turn = source, batch, threading.Lock()
        self._gpu = gpu = Gpu(device)
        self._close = weakref.finalize(self, gpu.close)
        try:
            with gpu:
                self._inputs = {name: gpu.allocate(*port) for name, port in inputs.items()}
                self._outputs = {name: gpu.allocate(*port) for name, port in outputs.items()}
                self._contexts = EngineContexts(
                    opener, plan, gpu, self._inputs, self._outputs, cuda_graphs
                )
        except BaseException:
            self.close()
            raise

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """New arrays of the outputs, in the description's order and dtypes."""
        with self._turn:
            if not self._close.alive:
                raise ExportError(f"{self._source} was closed, so it cannot run. Load it again.")
            rows = self._rows_of(feed)
            for name, buffer in self._inputs.items():
                self._stage(name, feed[name], buffer.host[:rows])
            with self._gpu:
                self._contexts.run(rows)
            return [buffer.host[:rows].copy() for buffer in self._outputs.values()]

    def close(self) -> None:
        """Frees what it holds on the GPU, as garbage collection would."""
        with self._turn:
            self._close()

    def _rows_of(self, feed: Mapping[str, np.ndarray]) -> int:
        if feed.keys() != self._inputs.keys():
            raise SpaceError(
                f"{self._source} has the inputs {list(self._inputs)}, but got {list(feed)}. "
                "Give each by name."
            )
        batch, shape = self._batch, next(iter(feed.values())).shape
        rows = shape[0] if shape else batch.min  # `_stage` refuses a scalar
        if not batch.min <= rows <= batch.max:
            option = "max_batch" if rows > batch.max else "min_batch"
            raise ExportError(
                f"{self._source} was built for batches of {batch.min} to {batch.max}, but got "
                f"{rows}. Keep to that range, or export it again with {option}={rows}."
            )
        return rows

    def _stage(self, name: str, array: np.ndarray, into: np.ndarray) -> None:
        narrowed = array.dtype == np.int64 and into.dtype == np.int32  # 8.6 has no int64
        if array.shape != into.shape or not (array.dtype == into.dtype or narrowed):
            raise SpaceError(
                f"{self._source} takes {name!r} as {into.dtype} of shape {into.shape}, but got "
                f"{array.dtype} of shape {array.shape}. Convert it first."
            )
        into[...] = array
        if narrowed and (lost := array[into != array]).size:
            raise SpaceError(
                f"{self._source} takes {name!r} as int32, which cannot hold {lost[0]}. "
                "Build it with TensorRT 10 or later, which has int64."
            )


def _ports(ports: Any, batch: BatchProfile) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape and dtype of each port's buffer, by name."""
    found = {
        port["name"]: ((batch.max, *map(int, port["shape"][1:])), np.dtype(port["dtype"]))
        for port in ports
    }
    if not found or any(
        min(shape) < 0 or kind.kind not in "biuf" for shape, kind in found.values()
    ):
        raise ValueError(f"these are not tensors: {ports!s:.200}")
    return found
