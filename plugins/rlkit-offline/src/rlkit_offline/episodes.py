"""Sorts the mixed rows of several envs into episodes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rlkit.common.transitions import Transitions


class Episodes:
    """Holds the episodes under way. Those whose start it did not see are left out."""

    def __init__(self) -> None:
        self.under_way: dict[int, list[Transitions]] = {}

    def add(self, rows: Transitions) -> Iterator[Transitions]:
        """Yields those that end. One that a reset broke off counts as truncated."""
        rows = replace(rows, extras={})
        for row, env in enumerate(rows.env.tolist()):
            if rows.first[row]:
                if env in self.under_way:
                    cut = Transitions.concatenate(self.under_way[env])
                    yield replace(cut, truncated=np.arange(len(cut)) == len(cut) - 1)
                self.under_way[env] = []
            if env in self.under_way:
                self.under_way[env].append(rows[row : row + 1])
                if rows.terminated[row] or rows.truncated[row]:
                    yield Transitions.concatenate(self.under_way.pop(env))

    def state_dict(self) -> dict[str, Any]:
        pairs = self.under_way.items()
        return {str(env): Transitions.concatenate(rows).state_dict() for env, rows in pairs}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.under_way = {int(env): [Transitions.from_state_dict(s)] for env, s in state.items()}
