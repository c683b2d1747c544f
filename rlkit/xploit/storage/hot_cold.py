"""EchoRL's replay: recent rows in RAM, older ones on disk, both sampled by surprise."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import Tensor

from rlkit.common.batch import Batch
from rlkit.common.codec import Leaves
from rlkit.common.errors import ConfigError, StorageError
from rlkit.common.module import Context
from rlkit.common.options import Count, Fraction, NonNegative, Positive, ScheduledFraction
from rlkit.common.transitions import Transitions
from rlkit.kernels.replay import SumTree, load_masses, save_masses
from rlkit.xploit.storage.base import Plans
from rlkit.xploit.storage.cold_tier import ColdTier
from rlkit.xploit.storage.intake import as_array, check_index, check_range, check_update
from rlkit.xploit.storage.ring_replay import DEFAULT_BETA, Capacity, RingReplay
from rlkit.xploit.storage.scratch import check_directory
from rlkit.xploit.storage.surprise import Surprise

_MAX_EXPONENT = 150  # so that masses, their squares and their ratios all stay finite


class HotColdReplay(RingReplay):
    """Keeps the newest `hot_capacity` rows in RAM, and `cold_capacity` older ones on disk.

    A row's score is ‖τ − τ̄‖² + α|r| under an agent, or else the priority given to `update`. With z
    the standardised, clipped score (0 until a row is scored), and N the size of the row's tier,

        P = the tier's share × ((1 − floor) · softmax(z / temperature) + floor / N),

    and the row's weight is (min P / P)^β, with the minimum over both tiers.

    Args:
        hot_capacity: Rows in RAM, over all envs. It takes memory only as it fills.
        cold_capacity: Rows on disk. The oldest are dropped when it is full.
        hot_fraction: The hot tier's share of a batch. The cold tier has the rest, but no more than
            its size over the hot tier's, so that its first few rows do not crowd every batch.
        temperature: Of the softmax. Higher is more even.
        clip: The most standard deviations that a score counts for.
        floor: The part of each tier's share that is spread evenly.
        alpha: The weight of the reward in the score.
        beta: How much of the bias the weights undo. A number or a schedule.
        directory: Where the cold tier makes its own folder. The system's temporary one if None.
        n_step, gamma, frame_stack: As for `UniformReplay`.
    """

    def __init__(
        self,
        hot_capacity: Capacity | None = None,
        cold_capacity: Capacity = 10_000_000,
        *,
        hot_fraction: Fraction = 0.7,
        temperature: Positive = 1.0,
        clip: Positive = 2.0,
        floor: Fraction = 0.5,
        alpha: NonNegative = 1.0,
        beta: ScheduledFraction = DEFAULT_BETA,
        directory: str | os.PathLike | None = None,
        n_step: Count | None = None,
        gamma: Fraction | None = None,
        frame_stack: Count | None = None,
    ) -> None:
        if clip / temperature > _MAX_EXPONENT:
            raise ConfigError(
                f"temperature={temperature:g} with clip={clip:g} would overflow the softmax. "
                f"Use a temperature of at least {clip / _MAX_EXPONENT:.3g}, or a smaller clip."
            )
        if not isinstance(directory, str | os.PathLike | None):
            raise ConfigError(f"HotColdReplay's directory must be a path, but got {directory!r}.")
        self.directory = None if directory is None else os.fspath(directory)
        if "directory" in self.config:
            self.config["directory"] = self.directory  # a config is JSON
        self._asked_hot, self.cold_capacity = hot_capacity, cold_capacity
        self.hot_fraction, self.temperature, self.clip = hot_fraction, temperature, clip
        self.floor, self.alpha, self.beta = floor, alpha, beta

    def setup(self, context: Context) -> None:
        self._parent = None if self.directory is None else check_directory(self.directory)
        self.hot_capacity = self._asked_hot or context.fresh_rows or 1_000_000
        self.capacity = self.hot_capacity + self.cold_capacity
        self.inherited["hot_capacity"] = self.hot_capacity
        super().setup(context)

    def update(self, index: Any, priority: Any) -> None:
        """Sets the scores of the rows that a batch's `index` names. They may be any finite numbers.

        Rows dropped since are skipped, and a row named twice takes its last score. A call that is
        refused changes nothing.
        """
        serials, scores = check_update(index, priority)
        with self._lock:
            if len(serials):
                self._rescore(serials, scores, self._surprise)

    def feedback(self, batch: Batch, error: Tensor, plans: Callable[[], Tensor]) -> None:
        self.rescore(as_array(batch.index), error, lambda _: plans())

    def rescore(self, index: np.ndarray, error: Tensor | np.ndarray, plans: Plans) -> None:
        serials, found = check_index(index), as_array(plans(None))
        if found.ndim != 2 or len(found) != len(serials):
            raise StorageError(
                f"Plans for {len(serials)} rows have shape {found.shape}. Give one vector a row."
            )
        with self._lock:
            held = (serials < 0) | (serials >= self._ring.added - len(self))
            serials, found = serials[held], found[held]
            if len(serials):
                rewards = self._ring.links(serials)["reward"]
                self._rescore(serials, *self._surprise.score(found, rewards, self.alpha))

    def metrics(self) -> dict[str, float]:
        """The tiers' sizes, and 1 / ΣP²: how many equally likely rows would be as varied."""
        with self._lock:
            tiers = self._tiers() if len(self) else []
            collision = sum(share**2 * self._sum_of_squares(tree) for tree, share in tiers)
            return super().metrics() | {
                "hot_size": float(len(self._hot)),
                "cold_size": float(len(self._cold)),
                "cold_bytes": float(self._disk.disk_bytes),
                "effective_sample_size": 1 / collision if tiers else 0.0,
                "beta": self._now(self.beta),
            }

    def close(self) -> None:
        """Removes the cold tier's files. Checkpoints have their own."""
        if self.built:
            with self._lock:
                self._disk.close()

    # Storing. The ring links the rows of both tiers, and holds the columns of the hot ones.

    @property
    def _resident(self) -> int:
        return self.hot_capacity

    def _allocate(self) -> None:
        super()._allocate()
        self._hot = self._kernels.sum_tree(self.hot_capacity)
        self._cold = self._kernels.sum_tree(self.cold_capacity)
        self._disk = ColdTier(self._layout, self.hot_capacity // 2, self._parent)
        self._surprise = Surprise()

    def _append(self, rows: Transitions) -> None:
        # With no more than this at once, each segment is complete before its first row must leave.
        most = self.hot_capacity - self._disk.segment_rows + 1
        if len(rows) > most:
            for at in range(0, len(rows), most):
                self._append(rows[at : at + most])
            return
        self._disk.write_up_to(self._ring.added + len(rows) - self.hot_capacity, self._ring)
        try:
            super()._append(rows)
        finally:  # however many went in
            added = self._ring.added
            if added > self.hot_capacity:
                self._cold.extend(self._hot.masses(self._cold.added, added - self.hot_capacity))
                self._disk.drop_before(added - self.capacity)
            self._hot.append(added - self._hot.added, 1.0)

    def _rescore(self, serials: np.ndarray, scores: np.ndarray, surprise: Surprise) -> None:
        check_range(scores)
        z, surprise = surprise.standardise(scores)
        masses = np.exp(np.minimum(np.maximum(z, -self.clip), self.clip) / self.temperature)
        self._hot.update(serials, masses)
        if demoted := self._cold.added:
            cold = serials < demoted
            self._cold.update(serials[cold], masses[cold])
        self._surprise = surprise

    # Sampling.

    def _tiers(self) -> list[tuple[SumTree, float]]:
        """Each tier that has rows, and its share of the draws."""
        if not self._cold.added:
            return [(self._hot, 1.0)]
        cold = min(1 - self.hot_fraction, len(self._cold) / len(self._hot))
        return [tier for tier in ((self._hot, 1 - cold), (self._cold, cold)) if tier[1]]

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        tiers, fractions = self._tiers(), self.rng.random(count)
        if len(tiers) == 1:
            serials, probability = tiers[0][0].draw(fractions, self.floor)
        else:
            serials, probability = np.empty(count, np.int64), np.empty(count)
            hot = self.rng.random(count) < tiers[0][1]
            for (tree, share), rows in zip(tiers, (hot, ~hot), strict=True):
                serials[rows], within = tree.draw(fractions[rows], self.floor)
                probability[rows] = share * within
        least = min(share * self._least_probability(tree) for tree, share in tiers)
        return serials, ((least / probability) ** self._now(self.beta)).astype(np.float32)

    def _least_probability(self, tree: SumTree) -> float:
        return (1 - self.floor) * tree.least() / tree.total() + self.floor / len(tree)

    def _sum_of_squares(self, tree: SumTree) -> float:
        """Σp² within a tier. The softmax sums to 1, so the cross term is constant."""
        peaked = (1 - self.floor) ** 2
        return peaked * tree.squares() / tree.total() ** 2 + (1 - peaked) / len(tree)

    def _gather(self, serials: np.ndarray, n_step: int) -> tuple[Leaves, np.ndarray, np.ndarray]:
        columns, reward, discount, last = self._ring.gather(serials, n_step, self.gamma)
        demoted, split = self._cold.added, self._layout.split
        if demoted and len(starts := (serials < demoted).nonzero()[0]):
            if n_step == 1:
                for column, values in zip(columns, self._disk.read(serials[starts]), strict=True):
                    column[starts] = values
            else:  # a transition that starts cold may end in either tier
                ends = (last < demoted).nonzero()[0]
                found = self._disk.read(np.concatenate([serials[starts], last[ends]]))
                for column, values in zip(columns[:split], found[:split], strict=True):
                    column[starts] = values[: len(starts)]
                for column, values in zip(columns[split:], found[split:], strict=True):
                    column[ends] = values[len(starts) :]
        return columns, reward, discount

    # Checkpoints.

    def _save(self) -> dict[str, Any]:
        return super()._save() | {
            "hot_masses": save_masses(self._hot),
            "cold_masses": save_masses(self._cold),
            "segments": self._disk.paths(),
            "surprise": self._surprise.state_dict(),
        }

    def _load(self, state: Mapping[str, Any]) -> None:
        super()._load(state)
        added = self._ring.added
        oldest, demoted = added - len(self), max(added - self.hot_capacity, 0)
        self._hot = self._kernels.sum_tree(self.hot_capacity, demoted)
        self._cold = self._kernels.sum_tree(self.cold_capacity, oldest)
        load_masses(self._hot, state["hot_masses"], added - demoted)
        load_masses(self._cold, state["cold_masses"], demoted - oldest)
        self._surprise = Surprise.from_state_dict(state["surprise"])
        self._disk.adopt(state["segments"], oldest, demoted)
