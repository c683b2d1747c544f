"""Encoders that see an observation as one flat vector."""

import numpy as np
import torch
from torch import Tensor

from rlkit.common.codec import Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.options import Widths
from rlkit.kernels.mlp import Activation, Mlp
from rlkit.xploit.encoder.base import Encoder


class IdentityEncoder(Encoder):
    """The observation, flattened. The policy's heads then do all the work."""

    def forward(self, obs: Tree) -> Tensor:
        if self.context.obs.nested:
            return torch.cat([leaf.flatten(1) for leaf in self.context.obs.flatten(obs)], 1)
        return obs if obs.dim() == 2 else obs.flatten(1)

    def kernel(self) -> Kernel:
        return np.asarray


class MlpEncoder(IdentityEncoder):
    """Linear layers over the flattened observation, which the policy's heads share."""

    def __init__(self, hidden: Widths = (64, 64), activation: Activation | None = None) -> None:
        super().__init__()
        if not hidden:
            raise ConfigError("MlpEncoder needs a layer in `hidden`. For none, use 'identity'.")
        self.hidden = hidden

    def setup(self, context: Context) -> None:
        activation = self.config["activation"] or context.options.get("activation", "relu")
        self.mlp = Mlp((self.input_dim, *self.hidden), activation, activate_last=True)

    def forward(self, obs: Tree) -> Tensor:
        return self.mlp(super().forward(obs))

    def kernel(self) -> Kernel | None:  # type: ignore[override]
        return self.mlp.kernel()
