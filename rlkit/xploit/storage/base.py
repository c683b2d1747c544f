"""What an agent asks of the module that keeps its experience."""

from collections.abc import Callable, Iterator

from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.module import Module
from rlkit.common.transitions import Transitions


class Storage(Module):
    """Keeps transitions for a learner."""

    kind = "storage"

    def store(self, transitions: Transitions) -> None:
        """Takes checked rows from a collector, or from the storage that this one replaces."""
        raise NotImplementedError

    def contents(self) -> Iterator[Transitions]:
        """Everything held, oldest first, in pieces of bounded size."""
        raise NotImplementedError

    def __len__(self) -> int:
        raise NotImplementedError

    def __bool__(self) -> bool:
        return True  # a slot is filled even when its storage is empty


class Replay(Storage):
    """A storage that off-policy agents sample from."""

    def sample(self, batch_size: int) -> Batch:
        """Draws rows with replacement, as tensors on the agent's device."""
        raise NotImplementedError

    def feedback(self, batch: Batch, error: Tensor, plans: Callable[[], Tensor]) -> None:
        """Called after an update on `batch`, to rescore its rows.

        `error` is each row's absolute TD error. `plans()` computes each row's plan τ, (B, width),
        which is the encoder's features where the agent has no planner.
        """
