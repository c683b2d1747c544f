"""What a replay storage hands to a learner."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from rlkit.common.codec import Tree

__all__ = ["Batch"]


@dataclass(slots=True)
class Batch:
    """Sampled n-step transitions. Observations and actions are tensors, nested as they were added.

    The target for a row is `reward + discount × V(next_obs)`.
    """

    obs: Tree
    action: Tree
    reward: Tensor  # (B,) float32: the discounted sum over the steps taken
    next_obs: Tree  # the observation after those steps
    discount: Tensor  # (B,) float32: γ to the number of steps taken, or 0 after a termination
    weight: Tensor  # (B,) float32: importance weights, at most 1
    index: Tensor  # (B,) int64: names the rows for `update`, and is never used again for others
    mask: Tensor | None = None  # (B, mask width) bool
    next_mask: Tensor | None = None
    steps: np.ndarray | None = None  # (B,): the most steps taken, where a replay cut some short

    def __len__(self) -> int:
        return len(self.reward)
