"""Tries the packages that do the arithmetic: torch, ONNX Runtime and TensorRT."""

import importlib
import importlib.util
import os
import shutil
from collections.abc import Iterator

import numpy as np

from rlkit.common.errors import RlkitError
from rlkit.common.machine import usable_cores
from rlkit.common.wording import counted
from rlkit.doctor.findings import Finding

_WIDTH = 3


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def check_torch() -> Iterator[Finding]:
    if not is_installed("torch"):
        seen = "torch is not installed, so exported files run here, but nothing trains."
        yield Finding("info", "torch-absent", seen, "To train, run: pip install torch")
        return
    import torch

    threads, cores = torch.get_num_threads(), usable_cores()
    seen = (
        f"torch {torch.__version__} has {counted(threads, 'thread')} on {counted(cores, 'core')}."
    )
    if threads > 2 * cores:
        advice = f"They wait on each other. Set OMP_NUM_THREADS={cores}."
        yield Finding("problem", "too-many-threads", seen, advice)
    else:
        yield Finding("info", "torch", seen)


def check_gpu() -> Iterator[Finding]:
    import torch

    if torch.cuda.is_available():
        for index in range(torch.cuda.device_count()):
            ones = torch.ones(8, 8, device=f"cuda:{index}")
            if (total := (ones @ ones).sum().item()) != 8**3:
                raise RuntimeError(f"cuda:{index} gives {total} for a sum that is {8**3}")
            card = torch.cuda.get_device_properties(index)
            seen = f"cuda:{index} is {card.name}, with {card.total_memory / 2**30:.0f} GiB."
            yield Finding("info", "gpu", seen)
    elif not _expects_gpu():
        yield Finding("info", "gpu-absent", "torch sees no CUDA device, so agents use the CPU.")
    elif torch.version.cuda is None:
        seen = "There is an NVIDIA driver, but this build of torch has no CUDA."
        yield Finding("info", "gpu-absent", seen, "To train on the GPU, install a CUDA build.")
    else:
        seen = f"There is an NVIDIA driver, but torch for CUDA {torch.version.cuda} finds no GPU."
        advice = "Run nvidia-smi, and install a torch for no newer a CUDA than it shows."
        yield Finding("problem", "gpu-broken", seen, advice)


def check_onnxruntime() -> Iterator[Finding]:
    if not is_installed("onnxruntime"):
        advice = "To export or run .onnx files, install rlkit-core[onnx]."
        yield Finding("info", "onnxruntime-absent", "ONNX Runtime is not installed.", advice)
        return
    from rlkit.deploy.session import OnnxSession, import_onnxruntime

    x = np.arange(_WIDTH, dtype=np.float32)[None]
    if not np.array_equal(y := OnnxSession(_doubling_graph()).run({"x": x})[0], 2 * x):
        raise RuntimeError(f"it doubles {x.tolist()} to {y.tolist()}")
    runtime = import_onnxruntime()
    providers = (p.removesuffix("ExecutionProvider") for p in runtime.get_available_providers())
    seen = f"ONNX Runtime {runtime.__version__} runs a graph. It has {', '.join(providers)}."
    yield Finding("info", "onnxruntime", seen)


def check_tensorrt() -> Iterator[Finding]:
    if not (names := [name for name in ("tensorrt", "tensorrt_rtx") if is_installed(name)]):
        advice = "For .engine files, install rlkit-core[tensorrt] or rlkit-core[tensorrt-rtx]."
        yield Finding("info", "tensorrt-absent", "TensorRT is not installed.", advice)
        return
    from rlkit.deploy.cuda import Gpu
    from rlkit.deploy.engine import BatchProfile, EngineBuilder

    ports = {"inputs": [{"name": "x", "shape": [None, _WIDTH]}], "outputs": [{"name": "y"}]}
    for name in names:
        trt = importlib.import_module(name)
        title = f"{name} {trt.__version__}"
        if name == "tensorrt" and not _expects_gpu():
            yield Finding("info", "tensorrt", f"{title} is installed, but has no GPU to build on.")
            continue
        EngineBuilder(name, trt).build(_doubling_graph(), ports, BatchProfile(1, 1, 1))
        try:
            Gpu(0).close()
        except RlkitError as error:
            if _expects_gpu():
                yield Finding("problem", "tensorrt-broken", f"{title} cannot run.", str(error))
            else:
                seen = f"{title} builds an engine, but there is no GPU here to run it."
                yield Finding("info", "tensorrt", seen)
        else:
            yield Finding("info", "tensorrt", f"{title} builds an engine, and the GPU opens.")


def _expects_gpu() -> bool:
    """Whether an NVIDIA driver is installed, and the user has not hidden its devices."""
    if os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1"):
        return False
    return shutil.which("nvidia-smi") is not None or shutil.which("tegrastats") is not None


def _doubling_graph() -> bytes:
    """y = x + x in ONNX's wire format, since a target machine lacks the onnx package."""

    def field(tag: int, *parts: bytes | int) -> bytes:  # all numbers and lengths are below 128
        if isinstance(parts[0], int):
            return bytes([tag << 3, parts[0]])
        body = b"".join(part for part in parts if isinstance(part, bytes))
        return bytes([tag << 3 | 2, len(body)]) + body

    shape = field(2, field(1, field(2, b"batch")), field(1, field(1, _WIDTH)))
    floats = field(2, field(1, field(1, 1), shape))
    node = field(1, field(1, b"x"), field(1, b"x"), field(2, b"y"), field(4, b"Add"))
    ports = field(11, field(1, b"x"), floats), field(12, field(1, b"y"), floats)
    return field(1, 8) + field(7, node, field(2, b"double"), *ports) + field(8, field(2, 17))
