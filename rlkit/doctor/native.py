"""Holds the native kernels to their references, on small cases."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rlkit.doctor.findings import Finding

_TOLERANCE = 1e-3  # of the largest value; rounding gives about 1e-6
_REBUILD = "Build it again with `pip install --force-reinstall --no-deps .` in rlkit's sources."


def check_kernels(has_torch: bool) -> Iterator[Finding]:
    from rlkit.kernels.backend import native, references, why_not_native

    if (reason := why_not_native()) == "RLKIT_NATIVE=0":
        seen = "RLKIT_NATIVE=0, so everything runs on the slower references."
        yield Finding("info", "native-off", seen, "Unset it to use the kernels.")
        return
    if reason:
        if has_torch:
            yield Finding("problem", "native-missing", f"{reason}. Training is slower.", _REBUILD)
        else:
            yield Finding("info", "native-missing", f"{reason}. Exported files do not need it.")
        return
    cases = _CASES | ({"gradients": _gradients, "Adam": _adam} if has_torch else {})
    faults = []
    for name, case in cases.items():
        with references():
            expected = case(None)
        try:
            error = np.abs(case(native) - expected).max() / np.abs(expected).max()
        except Exception as failure:  # such as a build from older sources
            faults.append(f"{name} raised {type(failure).__name__}: {failure!s:.200}")
        else:
            if not error <= _TOLERANCE:
                faults.append(f"{name} is off by {error:.2g} of its largest value")
    used = f"The kernels use {native.nn.instruction_set()}"
    if faults:
        advice = f"{_REBUILD} Until then, set RLKIT_NATIVE=0."
        yield Finding("problem", "native-wrong", f"{used}, but {'; '.join(faults)}.", advice)
    else:
        yield Finding("info", "native", f"{used}, and match the references: {', '.join(cases)}.")


def _floats(*shapes: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]


def _mlp(native: Any) -> np.ndarray:
    x, w, b, v, c = _floats((9, 19), (35, 19), (35,), (3, 35), (3,))  # no multiples of a lane
    if native is None:
        return np.tanh(x @ w.T + b) @ v.T + c
    return native.nn.Mlp([w, v], [b, c], "tanh", False).forward(x)


def _returns(_native: Any) -> np.ndarray:
    from rlkit.kernels.returns import gae

    reward, value, next_value = _floats((32,), (32,), (32,))
    rows = np.arange(32)
    ends = rows % 8 == 7
    return gae(reward, value, next_value, ends, np.where(ends, -1, rows + 1), 0.99, 0.95)


def _sum_tree(_native: Any) -> np.ndarray:
    from rlkit.kernels.replay import ReplayKernels

    tree = ReplayKernels().sum_tree(100)
    tree.extend(np.arange(1.0, 101.0))
    return np.concatenate(tree.draw(np.linspace(0.013, 0.987, 16)))


def _gradients(_native: Any) -> np.ndarray:
    import torch

    from rlkit.kernels.mlp import Mlp

    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        mlp = Mlp((19, 35, 3), "tanh")
        mlp(torch.rand(9, 19)).square().sum().backward()
    return np.concatenate([np.ravel(p.grad) for p in mlp.parameters() if p.grad is not None])


def _adam(_native: Any) -> np.ndarray:
    import torch

    from rlkit.kernels.optim import adam_step

    params, grads, mean, square = map(torch.from_numpy, _floats(*[(67,)] * 4))
    adam_step(params, grads, mean, square.abs() + 0.1, 500, 0.5, (0.9, 0.999), 1e-8, 1.0)
    return params.numpy()


#: Each takes the native module, or None for the reference.
_CASES: dict[str, Callable[[Any], np.ndarray]] = {
    "MLP": _mlp,
    "GAE": _returns,
    "sum tree": _sum_tree,
}
