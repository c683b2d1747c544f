"""An actor's answer to one request, and its form on the wire."""

import pickle
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rlkit.common.errors import RlkitError
from rlkit.common.transitions import Transitions, successors
from rlkit.rollout.stepper import Episode


@dataclass
class Parcel:
    """`rows` and `episodes` count their envs among all envs."""

    rows: Transitions | None = None
    episodes: list[Episode] = field(default_factory=list)
    totals: dict[str, Any] | None = None  # the state of the actor's scheduler
    bill: Any = None
    warnings: list[str] = field(default_factory=list)
    error: RlkitError | None = None  # what ended the request early

    def pack(self) -> bytes:
        """An observation goes once, though it is one row's `next_obs` and the next row's `obs`."""
        if (rows := self.rows) is None:
            return pickle.dumps((self, None))
        successor = successors(rows)
        last = [leaf[successor < 0] for leaf in rows.next_obs]
        lean = replace(rows, next_obs=last, env=rows.env.astype(np.uint16))
        return pickle.dumps((replace(self, rows=lean), successor.astype(np.int32)), protocol=5)

    @staticmethod
    def unpack(packed: bytes) -> "Parcel":
        parcel, successor = pickle.loads(packed)
        if (rows := parcel.rows) is not None:
            last, rows.next_obs = rows.next_obs, [leaf.take(successor, 0) for leaf in rows.obs]
            for whole, part in zip(rows.next_obs, last, strict=True):
                whole[successor < 0] = part
            rows.env = rows.env.astype(np.int64)
        return parcel
