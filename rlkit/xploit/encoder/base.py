"""What every encoder is, and the adapter that makes any torch module one."""

import math
from typing import Self

import torch
from torch import Tensor, nn

from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Network, seeded, seeded_on

_FOR_PARTS = (
    "\nFor a module that takes one tensor, give it one part, with "
    "CombinedEncoder(encoders={key: module}), or use wrappers=['FlattenObservation']."
)


class Encoder(Network):
    """Maps a batch of observations to features (B, feature_dim).

    `forward` gets float32 tensors, nested as the space is. Choices are one-hot, text is a vector,
    bytes are in [0, 1], and a Box keeps its shape. `feature_dim` is found by running it once.
    """

    kind = "encoder"
    feature_dim: int
    deep: bool = False  # whether it ends in a wide hidden layer, so that linear heads are enough

    def forward(self, obs: Tree) -> Tensor:
        raise NotImplementedError

    @property
    def input_dim(self) -> int:
        """How many floats one observation has."""
        return sum(math.prod(leaf.float_shape) for leaf in self.context.obs.leaves)

    def bind(self, context: Context) -> Self:
        super().bind(context)
        try:
            # Lazy layers draw their weights now.
            with seeded(context.seed), seeded_on(context.device, context.seed):
                self.feature_dim = self._measure(context)
        except ConfigError:
            del self.context
            raise
        return self

    def _measure(self, context: Context) -> int:
        rows, name = 3, self.summary().partition("(")[0]
        shapes = [(rows, *leaf.float_shape) for leaf in context.obs.leaves]
        example = context.obs.unflatten([torch.zeros(s, device=context.device) for s in shapes])
        modes = {module: module.training for module in self.modules()}
        try:
            with torch.no_grad():
                features = self.eval()(example)
        except Exception as error:
            raise ConfigError(
                f"{name} cannot encode {context.obs}. Given float32 tensors of shape "
                f"{context.obs.unflatten(shapes)}, it raised {type(error).__name__}: {error}"
                + _FOR_PARTS
                * context.obs.nested
            ) from error
        finally:
            for module, training in modes.items():
                module.training = training
        if not isinstance(features, Tensor):
            found = f"a {type(features).__name__}"
        elif features.dim() != 2 or len(features) != rows or features.dtype != torch.float32:
            found = f"{features.dtype} of shape {tuple(features.shape)}"
        else:
            return features.shape[1]
        raise ConfigError(
            f"{name} must return one float32 tensor of shape (batch, features), but for a batch "
            f"of {rows} it returned {found}. A final torch.nn.Flatten() may be all it needs."
        )


class TorchEncoder(Encoder):
    """Holds the plain torch module that `set(encoder=...)` was given."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.deep = isinstance(module, Encoder) and module.deep

    def forward(self, obs: Tree) -> Tensor:
        return self.module(obs)

    def summary(self) -> str:
        return f"{type(self.module).__name__}(a torch module)"
