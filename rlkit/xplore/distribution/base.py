"""What every distribution is."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from torch import Tensor

from rlkit.common.errors import SpaceError
from rlkit.common.network import Network
from rlkit.common.noise import Noise, draw_noise


class Distribution(Network):
    """Turns the policy's output (B, head_dim) into policy actions (B, action width).

    Randomness comes in as `noise`, so the same code acts, learns and exports.
    """

    kind = "distribution"
    head_dim: int  # set in `setup`
    noise_columns: Sequence[Noise]  # likewise, unless `noise` is overridden
    persistent: ClassVar[bool] = False  # whether training's noise comes from `next_noise`
    reads_hidden: ClassVar[bool] = False  # whether its input is the actor's last hidden layer

    def noise(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        """Float32 noise for `forward`, as (rows, width)."""
        return draw_noise(self.noise_columns, rng, rows)

    def next_noise(self, previous: np.ndarray, age: np.ndarray) -> np.ndarray:
        """The noise after `previous`, for envs that are `age` steps into their episodes."""
        raise NotImplementedError

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        """An action and its log-probability (B,). Without noise, the action is the mode."""
        raise NotImplementedError

    def require(self, kind: str, nested: bool = False) -> None:
        """Refuses an action space with a leaf of another kind, naming its key."""
        action, name = self.context.action, type(self).__name__
        for leaf in action.leaves:
            if leaf.kind != kind:
                raise SpaceError(f"{name} needs {kind} actions, but {leaf.key} is {leaf}.")
        if action.nested and not nested:
            raise SpaceError(f"{name} needs a single {kind} action, but the action is {action}.")

    def require_bounds(self) -> None:
        """Refuses all but Box actions with finite bounds."""
        self.require("Box", nested=True)
        if unbounded := self.context.action.unbounded():
            raise SpaceError(
                f"{type(self).__name__} maps onto the action's bounds, but {unbounded[0]} lacks "
                "some. Give the Box finite bounds."
            )


class Stochastic(Distribution):
    """A distribution that can score a given action, as policy gradients need."""

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        """The action's log-probability and the entropy, both (B,)."""
        raise NotImplementedError

    def statistics(self, params: Tensor, mask: Tensor | None = None) -> Tensor:
        """Numbers (B, any) that fix each row's distribution whatever is learned later, for `kl`."""
        raise NotImplementedError

    def kl(self, p: Tensor, q: Tensor) -> Tensor:
        """KL(p ‖ q) as (B,), from their `statistics`. Only some algorithms need these two."""
        raise NotImplementedError
