"""`check_installation`."""

import platform
import warnings
from collections.abc import Callable, Iterator
from functools import partial

from rlkit.common.errors import RlkitWarning
from rlkit.common.version import __version__
from rlkit.doctor.findings import Diagnosis, Finding
from rlkit.doctor.native import check_kernels
from rlkit.doctor.packages import check_packages, check_plugins
from rlkit.doctor.runtimes import check_gpu, check_onnxruntime, check_tensorrt, check_torch


def check_installation() -> Diagnosis:
    """Tries each piece that is installed. One that is absent and optional is no problem."""
    findings = _tried("torch", check_torch, "Install torch again.")
    has_torch = findings[0].code in ("torch", "too-many-threads")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "rlkit_native cannot be imported", RlkitWarning)
        findings += _tried("native", partial(check_kernels, has_torch), "Install rlkit again.")
    if has_torch:
        findings += _tried("gpu", check_gpu, "Install a build of torch that fits this GPU.")
    findings += _tried("onnxruntime", check_onnxruntime, "Install it again, in one variant only.")
    findings += _tried("tensorrt", check_tensorrt, "Install it again, for this driver's CUDA.")
    findings += _tried("plugin", partial(check_plugins, has_torch), "Run: rlkit plugins --check")
    findings += _tried("dependency", check_packages, "Run: pip check")
    system = f"Python {platform.python_version()}, {platform.system()} {platform.machine()}"
    return Diagnosis(f"rlkit {__version__} on {system}", tuple(findings))


def _tried(piece: str, check: Callable[[], Iterator[Finding]], advice: str) -> list[Finding]:
    """A check's findings. Whatever a broken package raises is one of them."""
    findings = []
    try:
        for finding in check():
            findings.append(finding)
    except Exception as error:
        seen = f"It is installed, but fails with {type(error).__name__}: {error!s:.600}"
        findings.append(Finding("problem", f"{piece}-broken", seen, advice))
    return findings
