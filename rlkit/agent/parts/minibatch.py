"""What an on-policy update learns from."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from rlkit.common.codec import Tree


@dataclass(slots=True)
class Minibatch:
    """Rows of a rollout. `obs` is raw, and `action` is in policy units, before any clipping.

    Rows that an older policy chose come with weights, to multiply each row's loss by. Otherwise
    the weights are None.
    """

    obs: Tree  # for `actor.features`
    action: Tensor
    log_prob: Tensor  # of the action, under the policy as it was when this round of epochs began
    advantage: Tensor
    returns: Tensor  # the critic's target
    mask: Tensor | None = None
    weight: Tensor | None = None
    policy_weight: Tensor | None = None  # in place of `weight`, for the policy gradient
    reference_log_prob: Tensor | None = None  # of the action, for GRPO's KL penalty

    def mean(self, losses: Tensor) -> Tensor:
        """The weighted mean of each row's loss."""
        return (losses if self.weight is None else self.weight * losses).mean()


#: A function that takes one gradient step, and how many epochs of minibatches it gets.
Phase = tuple[Callable[[Minibatch], None], int]
