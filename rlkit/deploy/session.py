"""Runs an ONNX graph with ONNX Runtime."""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from rlkit.common.errors import ConfigError, require
from rlkit.common.options import Natural, check_value
from rlkit.deploy.providers import Provider, start_provider

_ONLY_FATAL = 4  # its other errors arrive as exceptions too


def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when the library loads
    return require("onnxruntime", "onnx")


class OnnxSession:
    """A graph on one of ONNX Runtime's providers. `device` numbers the GPUs or NPUs.

    ONNX Runtime's errors about the graph have no base but Exception, and pass through.
    """

    def __init__(
        self, model: bytes, threads: int = 1, provider: Provider = "cpu", device: int = 0
    ) -> None:
        provider = check_value("provider", provider, Provider)
        device = check_value("device", device, Natural)
        if provider == "cpu" and device:
            raise ConfigError(
                f"device={device} picks a GPU or an NPU, but the provider is 'cpu'. "
                "Choose another provider, or leave device out."
            )
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, _ONLY_FATAL

        def open_on(providers: list[Any]) -> Any:
            return runtime.InferenceSession(
                model, options, providers=providers, enable_fallback=False
            )

        # The CPU comes first in any case, so that a damaged file is not blamed on a provider.
        session = open_on(["CPUExecutionProvider"])
        if provider != "cpu":
            session = start_provider(runtime, provider, device, open_on)
        self.metadata: dict[str, str] = session.get_modelmeta().custom_metadata_map
        self.input_names = [port.name for port in session.get_inputs()]
        self.output_names = [port.name for port in session.get_outputs()]
        # The Python wrapper checks the feed at every call, and the C++ session does so again.
        self._run = getattr(session, "_sess", session).run

    def run(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The outputs, in the order of `output_names`."""
        return self._run(self.output_names, feed if type(feed) is dict else dict(feed), None)
