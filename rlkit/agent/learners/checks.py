"""Refuses what several learners would not learn as one does."""

import inspect
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from rlkit.common.errors import ConfigError
from rlkit.common.module import Module

if TYPE_CHECKING:
    from rlkit.agent.core.base import Agent

_BASES = ("core.algorithm", "core.base", "on_policy", "off_policy")  # which have no update
_PASSES, _FAILURES = 2, 3


def check_algorithm(agent: "Agent") -> None:
    start = f"{type(agent).__name__} cannot have num_learners={agent.options.num_learners}"
    if agent.backbone is not None:
        raise ConfigError(
            f"{start} on a text task: its language model is not copied to other learners. "
            "Use one learner."
        )
    for cls in type(agent).__mro__:
        is_base = cls.__module__ in [f"rlkit.agent.{name}" for name in _BASES]
        has_code = any(map(inspect.isfunction, vars(cls).values()))
        if has_code and not is_base and not vars(cls).get("shares_updates"):
            raise ConfigError(
                f"{start}: {cls.__name__} does not say that its updates can be split by rows. If "
                "each loss is a mean over the batch's rows, and every share of them takes the "
                "same steps, set shares_updates = True in that class. Otherwise use one learner."
            )
    for name, part in agent._learners().items():
        if isinstance(part, torch.optim.Optimizer):
            raise ConfigError(
                f"{start}: {name} is torch's {type(part).__name__}, which would see only one "
                "learner's gradient. Make it with self.adam(...)."
            )


def check_layers(layers: dict[str, nn.Module]) -> None:
    for name, layer in layers.items():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) and (
            layer.training or not layer.track_running_stats
        ):
            fault, cure = "would normalise each learner's rows apart", "LayerNorm or GroupNorm"
        elif isinstance(layer, nn.modules.dropout._DropoutNd) and layer.training and layer.p:
            fault, cure = "would not drop what it does for one learner", "no dropout"
        else:
            continue
        raise ConfigError(
            f"With num_learners, the {type(layer).__name__} at {name} {fault}. Use {cure}, put "
            "the layer in eval mode, or use one learner."
        )


class Audit:
    """Holds the first shared updates of one kind to the chief's own on the whole batch.

    One may differ by chance, as when rounding moves a row across a clip. It is then not used.
    """

    def __init__(self) -> None:
        self._passes = self._failures = 0

    @property
    def due(self) -> bool:
        return self._passes < _PASSES

    def note(self, agreed: bool, name: str) -> None:
        self._passes = self._passes + 1 if agreed else 0
        self._failures += not agreed
        if self._failures >= _FAILURES:
            raise ConfigError(
                f"With num_learners, {name} does not give the update of one learner on the whole "
                "batch. A loss is no mean over rows, or it or a network looks across rows. Take "
                "such statistics with rlkit.kernels.share.batch_mean, or use one learner."
            )


class Rerun:
    """The `Share` of a chief that has all rows, and knows the gradients that the learners found.

    It steps by those, so that one step's rounding does not reach the next one's gradient.
    """

    def __init__(self, agent: "Agent", total: int, gradients: list[Tensor]) -> None:
        self.rows, self.total = slice(0, total), total
        self._gradients, self._agrees = gradients, True
        modules = [layer for layer in agent.actor.modules() if isinstance(layer, Module)]
        precisions = [m.config.get("precision") for m in modules]
        precisions.append(getattr(agent.options, "precision", None))
        is_coarse = agent.device != "cpu" or "bfloat16" in precisions  # a GPU may use TF32
        self._tolerance = 0.05 if is_coarse else 0.001  # of a tensor's norm

    def agrees(self, own: dict[str, Tensor], theirs: dict[str, Tensor]) -> bool:
        """Whether it has found the learners' gradients, and ends with their tensors."""
        same = all(self._is_near(tensor, theirs[name]) for name, tensor in own.items())
        return same and self._agrees and not self._gradients

    def joined(self, values: Tensor) -> Tensor:
        return values.detach()

    def averaged(self, mean: Tensor) -> Tensor:
        return mean.detach()

    def combine(self, optimizer: object, grads: Tensor) -> None:
        shared = self._gradients.pop(0) if self._gradients else None
        if shared is not None and self._is_near(grads, shared):
            grads.copy_(shared)
        else:
            self._agrees = False

    def _is_near(self, a: Tensor, b: Tensor) -> bool:
        if torch.equal(a, b):
            return True
        a, b = a.float(), b.float()
        return a.shape == b.shape and bool((a - b).norm() <= self._tolerance * a.norm() + 1e-6)
