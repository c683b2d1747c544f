"""Exploration for Q-learning."""

from collections.abc import Sequence

from torch import Tensor

from rlkit.common.module import Context
from rlkit.common.network import Kernel
from rlkit.common.noise import Noise
from rlkit.common.options import ScheduledFraction
from rlkit.kernels.acting import acting_kernel
from rlkit.kernels.distributions import epsilon_greedy_act
from rlkit.xplore.distribution.base import Distribution


class EpsilonGreedy(Distribution):
    """The best allowed action, or with chance ε any allowed one. Left out, ε is the agent's."""

    def __init__(self, epsilon: ScheduledFraction | None = None) -> None:
        super().__init__()

    def setup(self, context: Context) -> None:
        self.require("Discrete")
        self.head_dim = context.action.mask_width
        self.noise_columns = [Noise("uniform", 2)]
        self.schedule = self.inherit("epsilon", 0.05)

    def epsilon(self) -> float:
        return self.now(self.schedule)

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        return epsilon_greedy_act(params, noise, mask, self.epsilon())

    def kernel(self) -> Kernel | None:
        act = acting_kernel("epsilon_greedy_act")
        return (lambda q, noise, mask: act(q, noise, mask, self.epsilon())) if act else None

    def metrics(self) -> dict[str, float]:
        return {"epsilon": self.epsilon()}
