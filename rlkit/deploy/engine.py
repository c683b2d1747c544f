"""Builds a TensorRT engine from an ONNX file, with calls common to 8.6, 10, 11 and RTX."""

import hashlib
import importlib
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from types import ModuleType
from typing import Any, Literal, Self, get_args

from rlkit.common.errors import ConfigError, ExportError, MissingExtraError, RlkitWarning
from rlkit.common.options import Count, check_value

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

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(*(check_value(key, data[key], Count) for key in ("min", "opt", "max")))

    @property
    def sizes(self) -> range:
        return range(self.min, self.max + 1)


@dataclass(frozen=True)
class Engine:
    """A serialised engine, and the JSON that describes it."""

    plan: bytes
    description: dict[str, Any]


class EngineBuilder:
    """One TensorRT package that is able to build on this machine."""

    def __init__(self, runtime: str, trt: ModuleType) -> None:
        self._runtime, self._trt = runtime, trt
        self._logger, self._errors = quiet_logger(trt)
        try:
            self._builder = trt.Builder(self._logger)
        except (TypeError, RuntimeError) as error:  # TypeError is pybind11's word for "null"
            raise ExportError(
                f"{runtime} {trt.__version__} cannot start ({self._reported() or error}). "
                "It needs an NVIDIA GPU and its driver; the [tensorrt-rtx] extra builds without."
            ) from error

    def build(self, model: bytes, description: Mapping[str, Any], batch: BatchProfile) -> Engine:
        """An engine from an ONNX file's bytes and the JSON that describes that file."""
        trt, builder = self._trt, self._builder
        flags = trt.NetworkDefinitionCreationFlag.__members__
        is_8_6 = "STRONGLY_TYPED" not in flags
        flag = flags["EXPLICIT_BATCH" if is_8_6 else "STRONGLY_TYPED"]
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
        if is_8_6:
            _configure_8_6(trt, network, config, description.get("precision", "fp32"))
        for port in description["inputs"]:
            shapes = [(rows, *port["shape"][1:]) for rows in asdict(batch).values()]
            profile.set_shape(port["name"], *shapes)
        config.add_optimization_profile(profile)
        built = builder.build_serialized_network(network, config)
        if built is None:
            raise ExportError(
                f"{self._runtime} could not build the engine: {self._reported():.600}\n"
                "Try a smaller max_batch or another runtime, or use .onnx."
            )
        plan = bytes(built)
        return Engine(plan, self._describe(plan, network, description, batch))

    def _describe(
        self, plan: bytes, network: Any, source: Mapping[str, Any], batch: BatchProfile
    ) -> dict[str, Any]:
        tensors = [
            *map(network.get_input, range(network.num_inputs)),
            *map(network.get_output, range(network.num_outputs)),
        ]
        dtypes = {tensor.name: dtype_name(tensor.dtype) for tensor in tensors}

        def as_built(side: str) -> list[dict[str, Any]]:  # 8.6 narrows int64 to int32
            return [{**port, "dtype": dtypes[port["name"]]} for port in source[side]]

        return {
            **source,
            "inputs": as_built("inputs"),
            "outputs": as_built("outputs"),
            "runtime": self._runtime,
            "runtime_version": self._trt.__version__,
            "batch": asdict(batch),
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


def _configure_8_6(trt: Any, network: Any, config: Any, precision: str) -> None:
    """Asks for what later versions do unasked: shared profiles, and the graph's own types."""
    config.set_preview_feature(trt.PreviewFeature.PROFILE_SHARING_0806, True)
    if precision == "int8":  # only what lies between the graph's quantising nodes is narrowed
        config.set_flag(trt.BuilderFlag.INT8)
    elif precision == "fp16":  # any layer may be narrowed, unless it is pinned
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        _pin_float32(trt, network)


def _pin_float32(trt: Any, network: Any) -> None:
    single, half = trt.DataType.FLOAT, trt.DataType.HALF
    computes_nothing = (trt.LayerType.CAST, trt.LayerType.IDENTITY, trt.LayerType.SHAPE)
    for layer in map(network.get_layer, range(network.num_layers)):
        inputs = map(layer.get_input, range(layer.num_inputs))  # an optional one is None
        outputs = [layer.get_output(index).dtype for index in range(layer.num_outputs)]
        dtypes = [*outputs, *(tensor.dtype for tensor in inputs if tensor is not None)]
        if layer.type not in computes_nothing:
            if single not in dtypes or half in dtypes:
                continue
            layer.precision = single
        for index, dtype in enumerate(outputs):
            if dtype == single:
                layer.set_output_type(index, single)


def dtype_name(dtype: Any) -> str:
    """NumPy's name for a TensorRT dtype."""
    name = dtype.name.lower()
    return {"float": "float32", "half": "float16"}.get(name, name)


def quiet_logger(trt: Any) -> tuple[Any, list[str]]:
    """A TensorRT logger that prints nothing, and the errors that it gets from now on.

    There is one for the process, as TensorRT keeps the first that it is given and ignores others.
    """
    logger, errors = _logger_from(trt.ILogger)
    errors.clear()
    return logger, errors


@cache
def _logger_from(base: Any) -> tuple[Any, list[str]]:
    errors: list[str] = []

    class Logger(base):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            if severity in (base.Severity.INTERNAL_ERROR, base.Severity.ERROR):
                errors.append(message)

    return Logger(), errors
