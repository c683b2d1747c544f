"""Runs an ONNX graph with ONNX Runtime."""

import os
from collections.abc import Mapping
from types import ModuleType

import numpy as np

from rlkit.common.errors import require

_ONLY_FATAL = 4  # its other errors arrive as exceptions too


def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads
    return require("onnxruntime", "onnx")


class OnnxSession:
    """A graph on the CPU. ONNX Runtime's errors have no base but Exception, and pass through."""

    def __init__(self, model: bytes, threads: int = 1) -> None:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _ONLY_FATAL
        self._session = runtime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.input_names = [port.name for port in self._session.get_inputs()]
        self.output_names = [port.name for port in self._session.get_outputs()]

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The outputs, in the order of `output_names`."""
        return self._session.run(self.output_names, feed)
