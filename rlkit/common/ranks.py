"""This process's place among those that torchrun has started."""

import os
from typing import NamedTuple

from rlkit.common.errors import ConfigError


class Ranks(NamedTuple):
    rank: int
    size: int
    local_rank: int
    one_machine: bool


def torchrun_ranks() -> Ranks | None:
    """None unless torchrun started this process."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return None
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
    rank, size, local_rank, local_size = (int(os.environ[name]) for name in names)
    return Ranks(rank, size, local_rank, local_size == size)


def is_later_rank() -> bool:
    ranks = torchrun_ranks()
    return ranks is not None and ranks.rank > 0


def check_ranks(num_learners: int, otherwise: str = "") -> None:
    ranks = torchrun_ranks()
    if ranks and ranks.size != num_learners:
        raise ConfigError(
            f"torchrun has WORLD_SIZE={ranks.size}, but num_learners={num_learners}, and each of "
            f"its processes is one learner. Give num_learners={ranks.size}{otherwise}."
        )
