"""What every policy is."""

from typing import ClassVar

from torch import Tensor

from rlkit.common.network import Network
from rlkit.common.options import Widths
from rlkit.kernels.mlp import Activation, Mlp

_SHAPE = ("hidden", "activation")


class Policy(Network):
    """Maps features (B, context.feature_dim) to a distribution's input (B, context.head_dim).

    `hidden` and `activation` shape each head. Left out, they are the agent's.
    """

    kind = "policy"
    #: Whether the heads default to one linear layer after an encoder that is `deep`.
    linear_after_deep: ClassVar[bool] = False

    def __init__(self, hidden: Widths | None = None, activation: Activation | None = None) -> None:
        super().__init__()

    def meet(self, encoder: Network, distribution: Network) -> None:
        """Called by an agent before `setup`, for heads that need more of these than two widths."""

    def forward(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def head(self, outputs: int, extra_inputs: int = 0, *, inputs: int | None = None) -> Mlp:
        """A new MLP from the features, or from `inputs` numbers, to `outputs` numbers."""
        hidden, activation = self._shape()
        inputs = (inputs or self.context.feature_dim) + extra_inputs
        return Mlp((inputs, *hidden, outputs), activation)

    def actor_head(self, inputs: int | None = None) -> Mlp:
        """The head for the distribution, which may want a hidden layer and no output layer."""
        width = self.context.head_dim
        if not self.context.head_is_hidden:
            return self.head(width, inputs=inputs)
        hidden, activation = self._shape()
        hidden = hidden if hidden[-1:] == (width,) else (*hidden, width)
        return Mlp((inputs or self.context.feature_dim, *hidden), activation, activate_last=True)

    def _shape(self) -> tuple[Widths, Activation]:
        context = self.context
        hidden, activation = self.inherit("hidden", (64, 64)), self.inherit("activation", "tanh")
        chosen = any(n in context.explicit or self.config.get(n) is not None for n in _SHAPE)
        if self.linear_after_deep and context.deep_features and not chosen:
            hidden = self.inherited["hidden"] = ()
        return hidden, activation
