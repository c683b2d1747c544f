"""What a team's modules have in common: a part for each policy, applied to each agent."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.module import Context
from rlkit.common.network import Kernel, Network
from rlkit.plugin.specs import make_module
from rlkit_multiagent.team import columns

N = TypeVar("N", bound=Network)


def copy_for(context: Context, given: Any, base: type[N]) -> N:
    """A built copy of a module, or of what a name stands for. Trained weights are kept."""
    named = isinstance(given, str | Mapping)
    part = make_module(base.kind, given) if named else copy.deepcopy(given)
    if not isinstance(part, base):
        raise ConfigError(f"Each agent's {base.kind} must be a {base.__name__}, but got {part!r}.")
    if not part.built:
        return part.bind(context)
    side = "obs" if base.kind == "encoder" else "action"
    before, now = getattr(part.context, side), getattr(context, side)
    if not before.same_layout(now):
        raise SpaceError(f"{part!r} was built for {before}, but here it has {now}. Give a new one.")
    part.context = context
    return part.to(context.device)


def side_by_side(kernels: Sequence[Kernel | None], widths: Sequence[int]) -> Kernel | None:
    """Gives each kernel its columns and joins the results. None if a kernel is missing."""
    pairs = [(f, own) for f, own in zip(kernels, columns(widths), strict=True) if f is not None]
    if len(pairs) < len(kernels):
        return None
    return lambda x: np.concatenate([f(np.ascontiguousarray(x[:, own])) for f, own in pairs], 1)
