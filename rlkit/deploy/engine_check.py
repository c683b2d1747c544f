"""Runs a new engine where the machine allows, and holds it to its ONNX source."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from rlkit.common.errors import ExportError, MissingExtraError, RlkitWarning, require
from rlkit.common.noise import draw_noise
from rlkit.common.options import Natural, check_value
from rlkit.deploy.cuda import Gpu, NoGpuError
from rlkit.deploy.engine import BatchProfile, Engine, EngineBuilder, Runtime
from rlkit.deploy.engine_runtime import import_runtime
from rlkit.deploy.engine_session import EngineSession
from rlkit.deploy.policy import Run, for_any_batch
from rlkit.deploy.samples import plausible_masks, plausible_observations
from rlkit.deploy.signature import Signature

_ROWS = 256
_LEAST_TOLERANCE = 0.01  # with no actor to ask, a near-tie cannot be told from a fault


@contextmanager
def running(engine: Engine, batch: BatchProfile, name: str) -> Iterator[Run | None]:
    """The engine, for any batch size, or None if this machine cannot run any.

    That is warned of unless there is simply no GPU.
    """
    if reason := why_engines_cannot_run(engine.description["runtime"]):
        if _may_have_a_gpu():
            warnings.warn(f"{name} was built, but not run to check it. {reason}", RlkitWarning, 3)
        yield None
        return
    with closing(EngineSession(engine.plan, engine.description, name)) as session:
        yield for_any_batch(session.run, batch.sizes)


def compare(engine: Run, source: Run, signature: Signature, tolerance: float) -> None:
    """Raises ExportError if the two differ on over a share `tolerance` of made-up observations."""
    rng, tolerance = np.random.default_rng(0), max(tolerance, _LEAST_TOLERANCE)
    obs = plausible_observations(signature.obs, rng, _ROWS, {})
    mask = plausible_masks(signature.action, rng, _ROWS) if signature.masked else None
    noise = draw_noise(signature.noise, rng, _ROWS) if signature.noise else None
    memory = signature.memory_of(source(signature.feed(obs, mask, True, None, noise)))
    feed, differs = signature.feed(obs, mask, False, memory, noise), np.zeros(_ROWS, bool)
    for found, expected in zip(engine(feed), source(feed), strict=True):
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        margin = tolerance * size if expected.dtype.kind == "f" else 0
        close = np.isclose(found, expected, rtol=0, atol=margin, equal_nan=True)
        differs |= ~close.reshape(_ROWS, -1).all(1)
    if differs.mean() > tolerance:
        raise ExportError(
            f"The engine does not act as its ONNX source does, on {differs.sum()} of {_ROWS} "
            "made-up observations. Use another runtime or version, or run the .onnx file."
        )


def why_engines_cannot_run(runtime: Runtime, device: int = 0) -> str | None:
    """What stops `runtime` from running its engines on this machine, or None if nothing does.

    It tries a tiny one, since RTX also builds where the GPU or the driver is not one of its own.
    """
    try:
        trt = import_runtime(runtime, "Running an engine")
        Gpu(check_value("device", device, Natural)).close()
        engine = EngineBuilder(runtime, trt).build(*_trial_graph(), BatchProfile(1, 1, 2))
        session = EngineSession(
            engine.plan, engine.description, "a trial engine", device=device, cuda_graphs=False
        )
        with closing(session):
            session.run({"x": np.zeros((1, 1), np.float32)})
    except (ExportError, MissingExtraError) as error:
        return str(error)
    return None


def _may_have_a_gpu() -> bool:
    try:
        Gpu(0).close()
    except (ExportError, MissingExtraError) as error:
        return not isinstance(error, NoGpuError)
    return True


def _trial_graph() -> tuple[bytes, dict[str, Any]]:
    model = require("onnx.parser", "onnx").parse_model(
        '<ir_version: 8, opset_import: ["": 18]> '
        "trial (float[batch, 1] x) => (float[batch, 1] y) { y = Tanh(x) }"
    )
    x, y = ({"name": name, "dtype": "float32", "shape": ["batch", 1]} for name in "xy")
    return model.SerializeToString(), {"inputs": [x], "outputs": [y]}
