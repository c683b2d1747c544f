"""What every policy is."""

from torch import Tensor

from rlkit.common.network import Network
from rlkit.common.options import Widths
from rlkit.kernels.mlp import Activation, Mlp


class Policy(Network):
    """Maps features (B, context.feature_dim) to a distribution's input (B, context.head_dim).

    `hidden` and `activation` shape each head. Left out, they are the agent's.
    """

    kind = "policy"

    def __init__(self, hidden: Widths | None = None, activation: Activation | None = None) -> None:
        super().__init__()

    def forward(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def head(self, outputs: int, extra_inputs: int = 0) -> Mlp:
        """A new MLP from the features to `outputs` numbers."""
        inputs = self.context.feature_dim + extra_inputs
        hidden, activation = self.inherit("hidden", (64, 64)), self.inherit("activation", "tanh")
        return Mlp((inputs, *hidden, outputs), activation)
