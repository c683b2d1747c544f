"""Keeps a small checkpoint from asking for a huge agent.

Its header gives sizes, and the agent is built from them before any weight can be compared.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from torch import nn

from rlkit.common.errors import CheckpointError
from rlkit.common.nodes import nodes

_FREE = 2**21  # values that any checkpoint may ask for
_BUILDS = 8  # of each saved weight, as modules are tried, copied and rebuilt
_LEAST = 2**10  # what the smallest tensor counts for, as it takes time and memory too
_OBSERVED = 128  # values in the spaces for each that is saved, as images far outsize their networks

_left: ContextVar[float] = ContextVar("weights_left", default=math.inf)


@contextmanager
def in_proportion(header: Mapping[str, Any], state: Mapping[str, Any]) -> Iterator[None]:
    """Refuses spaces, and weights that the enclosed code makes, far beyond what `state` holds."""
    arrays = [node for _, node in nodes(state) if isinstance(node, np.ndarray)]
    spaces = [header["env"][key] for key in ("observation_space", "action_space")]
    asked = sum(_size(node) for _, node in nodes(spaces) if isinstance(node, Mapping))
    if asked > _FREE + _OBSERVED * sum(array.size for array in arrays):
        raise _too_much("spaces")
    weights = _FREE + _BUILDS * sum(max(array.size, _LEAST) for array in arrays)
    # A layer registers a weight before it fills it, and until then that takes no memory.
    with nn.modules.module.register_module_parameter_registration_hook(_charge), allowing(weights):
        yield


@contextmanager
def allowing(weights: float = math.inf) -> Iterator[None]:
    """Without a number, this is for weights that come from elsewhere, as a backbone's do."""
    token = _left.set(weights)
    try:
        yield
    finally:
        _left.reset(token)


def _charge(module: nn.Module, name: str, weight: nn.Parameter) -> None:
    if _left.get() < math.inf and not nn.parameter.is_lazy(weight):
        _left.set(_left.get() - max(weight.numel(), _LEAST))
        if _left.get() < 0:
            raise _too_much("networks")


def _size(space: Mapping[str, Any]) -> float:
    return math.prod(abs(float(n)) for n in space.get("shape", [space.get("max_length", 0)]))


def _too_much(what: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint describes {what} far larger than its weights could be for, so they were "
        "not made. Restore it from a copy, or supply modules like those that were trained."
    )
