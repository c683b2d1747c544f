"""Learners that torchrun has started. They meet anew for each `train` call."""

import itertools
import os
from functools import cache
from typing import Any

import torch

from rlkit.agent.learners import follower
from rlkit.agent.learners.link import FOREVER, LOOPBACK, Link, LinkError, dist
from rlkit.common.errors import ClusterError
from rlkit.common.ranks import Ranks

_meetings = itertools.count()


def lead(ranks: Ranks, device: str) -> Link:
    store = _next_meeting()
    store.set("device", torch.device(device).type)
    return Link(store, 0, ranks.size, LOOPBACK if ranks.one_machine else None, device)


def call_off() -> None:
    """In place of `lead`, lets the other ranks go."""
    _next_meeting().set("device", "")


def follow(ranks: Ranks) -> Any:
    """Serves rank 0 for one `train` call. Returns its last state and metrics, if it made one."""
    store = _next_meeting()
    store.wait(["device"], FOREVER)
    if not (kind := store.get("device").decode()):
        return None
    host = LOOPBACK if ranks.one_machine else None
    try:
        with follower.placed(kind, ranks.local_rank) as device:
            return follower.serve(Link(store, ranks.rank, ranks.size, host, device))
    except LinkError:
        raise ClusterError(
            f"Rank {ranks.rank} stops, as another learner has. Rank 0 says why, if it can."
        ) from None


def _next_meeting() -> Any:
    restart = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    return dist.PrefixStore(f"rlkit/{restart}/{next(_meetings)}", _store())


@cache
def _store() -> Any:
    return next(dist.rendezvous("env://"))[0]
