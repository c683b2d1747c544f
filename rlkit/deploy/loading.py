"""`load`: opens an exported file, with no torch."""

from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError, ExportError
from rlkit.common.options import Count, Natural, check_options
from rlkit.deploy.description import Description
from rlkit.deploy.engine import Runtime
from rlkit.deploy.engine_session import EngineSession
from rlkit.deploy.files import read_engine, read_onnx
from rlkit.deploy.paths import PathLike, as_path
from rlkit.deploy.policy import DeployedPolicy
from rlkit.deploy.providers import Provider

_OWN_OPTIONS = {".onnx": ("provider", "threads"), ".engine": ("runtime", "cuda_graphs")}
SUFFIXES = tuple(_OWN_OPTIONS)


def load(
    path: PathLike,
    *,
    provider: Provider | None = None,
    threads: Count | None = None,
    runtime: Runtime | None = None,
    cuda_graphs: bool | None = None,
    device: Natural = 0,
    seed: Natural | None = None,
    checksum: bool = True,
) -> DeployedPolicy:
    """Opens an `.onnx` file with ONNX Runtime, or an `.engine` with TensorRT.

    Args:
        provider: Where ONNX Runtime runs it. By default "cpu".
        threads: ONNX Runtime's CPU threads. By default 1.
        runtime: Refuses an engine that needs another.
        cuda_graphs: Whether an engine replays its launches as one CUDA graph, as by default.
        device: The number of the GPU or NPU.
        seed: For the noise of a file that samples.
        checksum: False admits a file that another tool has rewritten.
    """
    given: dict[str, Any] = check_options("load", load, locals())
    path = as_path(path)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ExportError(
            f"rlkit.deploy.load opens .onnx and .engine files, but got {path}. "
            "For a checkpoint or a run folder, use rlkit.load."
        )
    how = {name: given[name] for names in _OWN_OPTIONS.values() for name in names}
    how = {name: value for name, value in how.items() if value is not None}
    if foreign := how.keys() - _OWN_OPTIONS[suffix]:
        raise ConfigError(f"{min(foreign)} does not apply to an {suffix} file. Leave it out.")
    how["device"], seed = given["device"], given["seed"]
    if suffix == ".onnx":
        _, description, session = read_onnx(path, checksum, **how)
        _check_seed(seed, path, description)
        return DeployedPolicy(description, session.run, seed=seed)
    engine, description, batch = read_engine(path, checksum)
    _check_seed(seed, path, description)
    running = EngineSession(engine.plan, engine.description, str(path), **how)
    return DeployedPolicy(
        description, running.run, seed=seed, close=running.close, batches=batch.sizes
    )


def _check_seed(seed: int | None, path: Path, description: Description) -> None:
    if seed is not None and not description.signature.noise:
        raise ConfigError(
            f"seed={seed} would be ignored, as {path} does not sample. Leave it out, or export "
            "again with deterministic=False."
        )
