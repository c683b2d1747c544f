"""Replay in which every row is as likely as any other."""

from typing import Any, NoReturn

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Fraction
from rlkit.xploit.storage.ring_replay import Capacity, RingReplay


class UniformReplay(RingReplay):
    """Keeps the newest `capacity` transitions and samples them evenly.

    Args:
        capacity: Rows over all envs. It takes memory only as it fills.
        n_step: The most steps that a sampled transition spans. The agent's, or else 1.
        gamma: The discount. The agent's, or else 0.99.
        frame_stack: The length of the observation's leading stack axis, so that each frame is kept
            once. An agent detects it.
    """

    def __init__(
        self,
        capacity: Capacity = 1_000_000,
        *,
        n_step: Count | None = None,
        gamma: Fraction | None = None,
        frame_stack: Count | None = None,
    ) -> None:
        self.capacity = capacity

    def update(self, index: Any, priority: Any) -> NoReturn:
        """Refused: priorities would have no effect."""
        raise ConfigError(
            "UniformReplay was given priorities, but samples every row evenly. "
            "Use PrioritizedReplay, or leave out the call to update."
        )
