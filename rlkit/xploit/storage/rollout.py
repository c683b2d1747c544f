"""The storage of on-policy agents."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlkit.common.module import Context
from rlkit.common.transitions import Transitions
from rlkit.xploit.storage.base import Storage


class RolloutStorage(Storage):
    """The transitions since the last update, in the order they came."""

    def setup(self, context: Context) -> None:
        self._pieces: list[Transitions] = []
        self._rows = 0

    def store(self, transitions: Transitions) -> None:
        self._pieces.append(transitions)
        self._rows += len(transitions)

    def take(self) -> Transitions:
        """Hands over the rollout, and starts the next."""
        rollout = Transitions.concatenate(self._pieces)
        self._pieces, self._rows = [], 0
        return rollout

    def contents(self) -> Iterator[Transitions]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return self._rows

    def state_dict(self) -> dict[str, Any]:
        rows = Transitions.concatenate(self._pieces).state_dict() if self._pieces else None
        return {**super().state_dict(), "rows": rows}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.setup(self.context)
        if state["rows"] is not None:
            self.store(Transitions.from_state_dict(state["rows"]))
