"""What an algorithm's optimisers need beyond their steps: a check, and a form that can be saved."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.kernels.adam import Adam

#: The updates by which an optimiser should have taken a step.
GRACE = 32


def check_stepping(owner: str, parts: Iterable[Any], updates: int, result: Any) -> None:
    """Speaks up if `update` has not used any optimiser. Torch's keep no count of their steps."""
    optimizers = [part for part in parts if isinstance(part, Adam | torch.optim.Optimizer)]
    if not optimizers or any(not isinstance(one, Adam) or one.steps for one in optimizers):
        return
    advice = "Call self.optimizer.minimize(loss) in it."
    if isinstance(result, torch.Tensor) and result.requires_grad and not result.dim():
        raise ConfigError(f"{owner}.update returned its loss, but took no step. {advice}")
    if updates == GRACE:
        fault = f"{owner}.update has taken no step in {GRACE} calls, so nothing is learned."
        warnings.warn(f"{fault} {advice}", RlkitWarning, stacklevel=2)


def state_of(part: Any) -> dict[str, Any]:
    """Its state dict. A torch optimiser's has numbers as keys, which a checkpoint cannot hold."""
    state = dict(part.state_dict())
    if isinstance(part, torch.optim.Optimizer):
        state["state"] = {str(index): own for index, own in state["state"].items()}
    return state


def load_state(part: Any, state: Mapping[str, Any]) -> None:
    if isinstance(part, torch.optim.Optimizer):
        state = _tensors(state)
        state["state"] = {int(index): own for index, own in state["state"].items()}
    part.load_state_dict(state)


def _tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _tensors(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_tensors(item) for item in value]
    return torch.tensor(value) if isinstance(value, np.ndarray) else value
