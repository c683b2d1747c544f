"""Builds a TensorRT engine from an ONNX file, with calls common to 8.6, 10, 11 and RTX."""

import hashlib
import importlib
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from types import ModuleType
from typing import Any, Literal, get_args

import numpy as np

from rlkit.common.errors import ConfigError, ExportError, MissingExtraError, RlkitWarning
from rlkit.deploy.signature import Port, Signature

Runtime = Literal["tensorrt", "tensorrt_rtx"]


@dataclass(frozen=True)
class BatchProfile:
    """The batch sizes that an engine accepts, and the one that it is tuned for."""

    min: int
    opt: int
    max: int

    def __post_init__(self) -> None:
        if not self.min <= self.opt <= self.max < 2**31:
            raise ConfigError(
                "An engine needs min_batch <= opt_batch <= max_batch < 2**31, but they are "
                f"{self.min}, {self.opt} and {self.max}."
            )


@dataclass(frozen=True)
class Engine:
    """A serialised engine, and the JSON that describes it."""

    plan: bytes
    description: dict[str, Any]


class EngineBuilder:
    """One TensorRT package that is able to build on this machine."""

    def __init__(self, runtime: str, trt: ModuleType) -> None:
        self._runtime, self._trt = runtime, trt
        self._errors: list[str] = []
        self._logger = _logger(trt, self._errors.append)
        try:
            self._builder = trt.Builder(self._logger)
        except (TypeError, RuntimeError) as error:  # TypeError is pybind11's word for "null"
            raise ExportError(
                f"{runtime} {trt.__version__} cannot start ({self._reported() or error}). "
                "It needs an NVIDIA GPU and its driver; the [tensorrt-rtx] extra builds without."
            ) from error

    def build(self, model: bytes, signature: Signature, batch: BatchProfile) -> Engine:
        trt, builder = self._trt, self._builder
        flags = trt.NetworkDefinitionCreationFlag.__members__
        flag = flags["STRONGLY_TYPED" if "STRONGLY_TYPED" in flags else "EXPLICIT_BATCH"]  # 8.6
        network = builder.create_network(1 << int(flag))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse(model):
            faults = "; ".join(str(parser.get_error(i)) for i in range(min(parser.num_errors, 2)))
            raise ExportError(
                f"{self._runtime} cannot read the policy's graph: {faults:.600}\nA node's name "
                "starts with its module's. Write that step with other operators, or use .onnx."
            )
        config, profile = builder.create_builder_config(), builder.create_optimization_profile()
        config.clear_flag(trt.BuilderFlag.TF32)  # the default, which rounds factors to 10 bits
        for port in signature.inputs:
            profile.set_shape(port.name, *((n, *port.shape) for n in asdict(batch).values()))
        config.add_optimization_profile(profile)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise ExportError(
                f"{self._runtime} could not build the engine: {self._reported():.600}\n"
                "Try a smaller max_batch or another runtime, or use .onnx."
            )
        plan = bytes(built)
        return Engine(plan, self._describe(plan, network, signature, batch))

    def _describe(
        self, plan: bytes, network: Any, signature: Signature, batch: BatchProfile
    ) -> dict[str, Any]:
        tensors = [
            *map(network.get_input, range(network.num_inputs)),
            *map(network.get_output, range(network.num_outputs)),
        ]
        dtypes = {tensor.name: tensor.dtype.name.lower() for tensor in tensors}

        def as_built(port: Port) -> dict[str, Any]:  # 8.6 narrows int64 to int32
            name = dtypes[port.name]
            return replace(port, dtype=np.dtype("float32" if name == "float" else name)).to_json()

        return {
            **signature.to_json(),
            "inputs": [as_built(port) for port in signature.inputs],
            "outputs": [as_built(port) for port in signature.outputs],
            "runtime": self._runtime,
            "runtime_version": self._trt.__version__,
            "batch": asdict(batch),
            "verified": "onnx_source",
            "sha256": hashlib.sha256(plan).hexdigest(),
        }

    def _reported(self) -> str:
        return "; ".join(self._errors)


def find_builder(runtime: Runtime | None) -> EngineBuilder:
    """A builder for `runtime`, or else for the first that imports and can build here."""
    absent: list[str] = []
    unable: list[ExportError] = []
    names = [runtime] if runtime else get_args(Runtime)
    for name in names:
        try:
            builder = EngineBuilder(name, importlib.import_module(name))
        except (ImportError, OSError) as error:  # OSError: bindings without their libraries
            absent.append(f"{name} cannot be imported ({error})")
        except ExportError as error:
            unable.append(error)
        else:
            for reason in unable:
                warnings.warn(f"This engine will run only on {name}. {reason}", RlkitWarning, 2)
            return builder
    if unable:
        raise unable[0]
    extras = " or ".join(f"[{name.replace('_', '-')}]" for name in names)
    raise MissingExtraError(
        f"An engine needs TensorRT, but {' and '.join(absent)}. Install rlkit-core with its "
        f"{extras} extra. Only tensorrt_rtx builds without a GPU."
    )


def _logger(trt: Any, report: Callable[[str], None]) -> Any:
    """A TensorRT logger that prints nothing, and passes errors to `report`."""
    errors = (trt.ILogger.Severity.INTERNAL_ERROR, trt.ILogger.Severity.ERROR)

    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in errors:
                report(message)

    return Logger()
