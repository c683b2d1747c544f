"""What a loss or an optimiser needs of the whole batch, when several learners share an update."""

from contextvars import ContextVar
from typing import Protocol

from torch import Tensor

__all__ = ["batch_mean"]


class Share(Protocol):
    """One learner's `rows` of a batch that has `total`. Every learner must make the same calls."""

    rows: slice
    total: int

    def joined(self, values: Tensor) -> Tensor:
        """Every learner's rows of `values`, in order, as a constant."""

    def averaged(self, mean: Tensor) -> Tensor:
        """From a mean over this learner's rows, that over all, as a constant."""

    def combine(self, optimizer: object, grads: Tensor) -> None:
        """Turns the gradient of this learner's mean loss into that of the whole batch's."""


#: None unless several learners are in an update.
SHARE: ContextVar[Share | None] = ContextVar("share", default=None)


def batch_mean(values: Tensor) -> Tensor:
    """The mean along the first axis, over the rows of every learner. It is a constant."""
    mean, share = values.detach().mean(0), SHARE.get()
    return mean if share is None else share.averaged(mean)
