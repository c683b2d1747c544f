"""Kernels for acting, on NumPy arrays, because making a tensor costs more than they do.

Each is looked up when an actor compiles its steps, and only while the native module is in use.
Their references are `normalize` here, and the functions of the same names in `distributions`.
"""

from collections.abc import Callable
from typing import Any, Literal

from torch import Tensor

from rlkit.kernels.backend import native, why_not_native

Name = Literal["normalize", "categorical_act", "epsilon_greedy_act", "gaussian_act", "squashed_act"]


def acting_kernel(name: Name) -> Callable[..., Any] | None:
    """The kernel, or None if the references are in use."""
    return None if why_not_native() else getattr(native.nn, name)


def normalize(x: Tensor, mean: Tensor, scale: Tensor, clip: float) -> Tensor:
    """(x − mean) × scale, kept within ±clip."""
    return ((x - mean) * scale).clamp(-clip, clip)
