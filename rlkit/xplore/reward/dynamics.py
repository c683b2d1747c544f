"""Models of a step: which action was taken, and where an action leads."""

import torch
from torch import Tensor

from rlkit.common.actions import ActionCodec
from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.kernels.gather import join
from rlkit.xplore.reward.embedded import LearnedReward


def half_square(error: Tensor) -> Tensor:
    """½‖error‖² for each row."""
    return error.square().sum(-1) / 2


class ActionGuess:
    """Reads a network's output, laid out as `ActionFeatures` are: logits, or a Box's values."""

    def __init__(self, codec: ActionCodec) -> None:
        groups = [(n, bool(x.choices)) for x in codec.leaves for n in x.choices or [x.size]]
        self._widths = [width for width, _ in groups]
        self._is_choice = [is_choice for _, is_choice in groups]

    def loss(self, guess: Tensor, action: Tensor) -> Tensor:
        """For each row, the choices' cross-entropies plus half the Boxes' squared error."""
        groups = guess.split(self._widths, 1), action.split(self._widths, 1), self._is_choice
        terms = [
            -(true * own.log_softmax(1)).sum(1) if is_choice else half_square(own - true)
            for own, true, is_choice in zip(*groups, strict=True)
        ]
        return torch.stack(terms).sum(0)

    def expected(self, guess: Tensor) -> Tensor:
        """The guess as action features: a probability for each choice."""
        groups = zip(guess.split(self._widths, 1), self._is_choice, strict=True)
        return torch.cat([own.softmax(1) if is_choice else own for own, is_choice in groups], 1)


class InverseDynamicsReward(LearnedReward):
    """Learns φ by telling the action from φ(s) and φ(s′), so φ keeps what the agent controls."""

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.guess = ActionGuess(context.action)
        inverse = self._make_mlp(2 * self.latent_dim, self.action_features.width)
        self.inverse = self.keep("inverse", inverse)

    def _loss(self, rows: Transitions) -> Tensor:
        return self._inverse_loss(*self._embed_both(rows), self._actions(rows))

    def _inverse_loss(self, here: Tensor, there: Tensor, action: Tensor) -> Tensor:
        return self.guess.loss(self.inverse(join(here, there)), action).mean()
