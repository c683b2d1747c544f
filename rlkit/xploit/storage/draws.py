"""Rows that are drawn from the cold tier early, so that they can be read before they are needed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay import SumTree


@dataclass(slots=True)
class Draws:
    """Independent draws from a tier, with the probabilities that it had at the time.

    A draw whose row has been dropped since is passed over. That raises the other rows'
    probabilities by a factor of 1 / `kept[d]`, where d rows have been dropped.
    """

    serials: np.ndarray
    probabilities: np.ndarray
    least: float  # of any row's probability
    oldest: int
    kept: np.ndarray
    expires: int  # they are not used once the tier has had more changes than this
    at: int = 0  # those before it have been used

    @classmethod
    def of(
        cls, tree: SumTree, fractions: np.ndarray, floor: float, droppable: int, expires: int
    ) -> Self:
        """Draws a row for each of `fractions`. They last until `droppable` rows have gone."""
        serials, probabilities = tree.draw(fractions, floor)
        oldest, even, scale = tree.added - len(tree), floor / len(tree), (1 - floor) / tree.total()
        kept = np.ones(droppable + 1)
        if droppable:
            kept[1:] -= np.cumsum(scale * tree.masses(oldest, oldest + droppable) + even)
            kept = kept[kept > 0.5]  # so that it never loses its precision
        return cls(serials, probabilities, scale * tree.least() + even, oldest, kept, expires)

    def are_fresh(self, oldest: int, changes: int) -> bool:
        return changes <= self.expires and oldest - self.oldest < len(self.kept)

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any], oldest: int, stop: int) -> Self:
        """Checks a state against a tier that now holds the rows in [oldest, stop)."""
        serials = np.array(state["serials"], np.int64)
        p, kept = (np.array(state[name], np.float64) for name in ("probabilities", "kept"))
        least, first, at = float(state["least"]), int(state["oldest"]), int(state["at"])
        if not (
            serials.ndim == kept.ndim == 1
            and serials.shape == p.shape
            and 0 <= at <= len(serials)
            and 0 <= first <= oldest
            and 0 < least <= 1
            and ((serials < stop) & (p > 0) & (p < 2)).all()
            and ((kept > 0) & (kept <= 1)).all()
        ):
            raise StorageError("its early draws do not fit the cold tier")
        return cls(serials, p, least, first, kept, int(state["expires"]), at)


#: For a batch that has no cold rows.
NO_DRAWS = Draws(np.zeros(0, np.int64), np.zeros(0), 1.0, 0, np.ones(1), 0)
