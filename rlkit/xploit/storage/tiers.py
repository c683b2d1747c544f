"""Which rows are hot and which cold, and how likely each is to be drawn."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlkit.common.errors import StorageError
from rlkit.kernels.replay import ReplayKernels, load_masses, save_masses
from rlkit.xploit.storage.draws import NO_DRAWS, Draws

_POOL_PART = 8  # a pool has at most one draw for this many cold rows
_STALE_PART = 3  # it expires after one change for this many
_SHARE_HORIZON = 100_000  # draws; how far back `cold_share` looks

#: Is told the rows of each new pool. It takes no part in what is drawn.
ReadAhead = Callable[[np.ndarray], None]


class Tiers:
    """The masses of the cold rows, in [oldest, demoted), and of the hot ones from there on.

    Cold rows are drawn in two pools of about `pool_rows`: one is in use while the other is read.
    """

    def __init__(
        self,
        kernels: ReplayKernels,
        capacities: tuple[int, int],
        hot_fraction: float,
        floor: float,
        pool_rows: int,
    ) -> None:
        self._kernels, self._capacities = kernels, capacities
        self._hot_fraction, self._floor, self._pool_rows = hot_fraction, floor, pool_rows
        self.hot, self.cold = map(kernels.sum_tree, capacities)
        self.oldest = self.demoted = self.added = 0
        self.pools: list[Draws] = []
        self.cold_share = 0.0  # of the recent draws
        self._drawn = 0  # how many those are
        self._changes = 0  # rows that have been rescored in the cold tier, or have entered it

    def advance(self, added: int, demoted: int) -> None:
        """Demotes the rows before `demoted`, and adds those before `added` with a mass of 1."""
        if demoted > self.demoted:
            self.cold.extend(self.hot.masses(self.demoted, demoted))
            if demoted > added - self._capacities[0]:  # or else new rows take their places
                self.hot.drop_before(demoted)
            self._changes += demoted - self.demoted
            self.demoted, self.oldest = demoted, max(demoted - self._capacities[1], 0)
        self.hot.append(added - self.added, 1.0)
        self.added = added

    def update(self, serials: np.ndarray, masses: np.ndarray) -> None:
        if self.hot.update(serials, masses) < len(serials):
            self._changes += self.cold.update(serials, masses, True)

    def share(self) -> float:
        """The probability that a draw is cold."""
        hot, cold = self.added - self.demoted, self.demoted - self.oldest
        return min(1 - self._hot_fraction, cold / hot) if hot else 1.0

    def draw(
        self, rng: np.random.Generator, count: int, beta: float, read_ahead: ReadAhead
    ) -> tuple[np.ndarray, np.ndarray]:
        fractions, share, oldest = rng.random(count), self.share(), self.oldest
        while True:
            if not share:
                cold = NO_DRAWS
            elif count * _POOL_PART > self.demoted - oldest:  # a pool would be stale at once
                needed = rng.random(np.count_nonzero(fractions < share))
                cold = Draws.of(self.cold, needed, self._floor, 0, 0)
            elif self.pools and self.pools[0].are_fresh(oldest, self._changes):
                cold = self.pools[0]
            else:
                self._next_pool(rng, count, read_ahead)
                continue
            kept = cold.kept[oldest - cold.oldest] if share else 1.0
            early = cold.serials, cold.probabilities, cold.at, oldest, cold.least, kept
            if found := self._kernels.mix(self.hot, fractions, self._floor, share, beta, *early):
                break
            self._next_pool(rng, count, read_ahead)
        serials, weights, taken, cold.at = found
        self._drawn = min(self._drawn, _SHARE_HORIZON) + count
        self.cold_share += (taken - count * self.cold_share) / self._drawn
        return serials, weights

    def effective_size(self) -> float:
        """1 / ΣP². Within a tier the softmax sums to 1, so the cross term is constant."""
        share, peaked, squares = self.share(), (1 - self._floor) ** 2, 0.0
        for tree, part in ((self.hot, 1 - share), (self.cold, share)):
            if part and len(tree):
                within = peaked * tree.squares() / tree.total() ** 2 + (1 - peaked) / len(tree)
                squares += part**2 * within
        return 1 / squares if squares else 0.0

    def state_dict(self) -> dict[str, Any]:
        return {
            "hot_masses": save_masses(self.hot),
            "cold_masses": save_masses(self.cold),
            "pools": [pool.state_dict() for pool in self.pools],
            "changes": self._changes,
            "drawn": self._drawn,
            "cold_share": self.cold_share,
        }

    def load_state_dict(self, state: Mapping[str, Any], oldest: int, added: int) -> None:
        """Fills empty tiers, for a ring that holds the rows in [oldest, added)."""
        (hot, cold), demoted = self._capacities, added - len(state["hot_masses"])
        if not max(added - hot, 0) <= demoted or oldest != max(demoted - cold, 0):
            raise StorageError("its tiers do not fit these capacities")
        self.oldest, self.demoted, self.added = oldest, demoted, added
        self.hot, self.cold = map(self._kernels.sum_tree, self._capacities, (demoted, oldest))
        load_masses(self.hot, state["hot_masses"], added - demoted)
        load_masses(self.cold, state["cold_masses"], demoted - oldest)
        self.pools = [Draws.from_state_dict(pool, oldest, demoted) for pool in state["pools"]]
        self._changes, self._drawn = int(state["changes"]), max(int(state["drawn"]), 0)
        self.cold_share = float(state["cold_share"])

    def _next_pool(self, rng: np.random.Generator, count: int, read_ahead: ReadAhead) -> None:
        """Discards the pool in use. What is left of it has no bearing on the draws that follow."""
        rows = self.demoted - self.oldest
        size = min(rows // _POOL_PART, max(self._pool_rows, count))
        droppable = 4 * size if rows + 4 * size > self._capacities[1] else 0
        expires = self._changes + rows // _STALE_PART
        del self.pools[:1]
        while len(self.pools) < 2:
            pool = Draws.of(self.cold, rng.random(size), self._floor, droppable, expires)
            self.pools.append(pool)
            read_ahead(pool.serials)
