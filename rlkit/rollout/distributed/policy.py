"""What the Ray collector needs of a policy, on the learner and on the workers."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlkit.common.codec import Leaves

Decision = tuple[Leaves, dict[str, np.ndarray]]
#: By name, arrays with a row for each of some envs.
Memories = dict[str, np.ndarray]


class Edition(NamedTuple):
    """One version of the weights, as a request names it."""

    number: int
    weights: Any  # a Ray reference, which a worker follows only if the number is new to it
    steps: int  # the learner's, for schedules


class Policy(Protocol):
    """A worker's copy of the networks. `env` counts among all envs."""

    def load(self, weights: Any) -> None: ...

    def set_steps(self, steps: int) -> None: ...

    def explore(self, obs: Leaves, mask: Any, first: np.ndarray, env: np.ndarray) -> Decision: ...

    def worth(self, obs: Leaves, mask: Any, first: np.ndarray, env: np.ndarray) -> np.ndarray: ...

    def recall(self, envs: slice) -> Memories:
        """What it remembers of these envs' episodes."""

    def remember(self, envs: slice, memories: Memories) -> None: ...

    def bill(self) -> Any:
        """What it has spent since the last call, for `Publisher.pay`, or None."""


#: Makes a policy on a device, with a name for its stream of random numbers. It can be pickled.
PolicyMaker = Callable[[str, str], Policy]


class Publisher(Protocol):
    """The learner's side."""

    #: Whether choosing an action may take minutes, as it may with a language model.
    slow: bool

    def maker(self) -> PolicyMaker: ...

    def replaces(self, earlier: "Publisher") -> bool:
        """Whether it has other networks, so that the policies of `earlier` are of no use."""

    def version(self) -> int:
        """Changes when there are weights to publish, and never in the middle of an update."""

    def weights(self) -> Any: ...

    def clock(self) -> tuple[int, int]:
        """The steps and the updates so far."""

    def recall(self, envs: slice) -> Memories: ...

    def remember(self, envs: slice, memories: Memories) -> None: ...

    def pay(self, bill: Any) -> None: ...

    def notice(self, masked: bool, staleness: int) -> None:
        """Told of each batch that is handed over, with the updates that its weights are behind."""
