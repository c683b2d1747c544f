"""EchoRL's replay: recent rows in RAM, older ones on disk, both sampled by surprise."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from torch import Tensor

from rlkit.common.errors import ConfigError, StorageError
from rlkit.common.module import Context
from rlkit.common.options import Count, Fraction, NonNegative, Positive, ScheduledFraction
from rlkit.common.transitions import Transitions
from rlkit.xploit.storage.base import PlanFinder
from rlkit.xploit.storage.intake import check_index, check_plans, check_range, check_update
from rlkit.xploit.storage.ring_replay import DEFAULT_BETA, Capacity
from rlkit.xploit.storage.scratch import check_directory
from rlkit.xploit.storage.surprise import Surprise
from rlkit.xploit.storage.tiered_replay import TieredReplay
from rlkit.xploit.storage.upkeep import Ages, Sweep

_MAX_EXPONENT = 150  # so that masses, their squares and their ratios all stay finite


class HotColdReplay(TieredReplay):
    """Keeps the newest `hot_capacity` rows in RAM, and `cold_capacity` older ones on disk.

    A row's score is ‖τ − τ̄‖² + α|r| under an agent, or else the priority given to `update`. With z
    the standardised, clipped score (0 until a row is scored), and N the size of the row's tier,

        P = the tier's share × ((1 − floor) · softmax(z / temperature) + floor / N),

    and the row's weight is (min P / P)^β, with the minimum over both tiers.

    Args:
        hot_capacity: Rows in RAM, over all envs. It takes memory only as it fills. By default, the
            rows that an on-policy agent's policy can still learn from, or else 1,000,000.
        cold_capacity: Rows on disk. The oldest are dropped when it is full.
        hot_fraction: The hot tier's share of a batch. The cold tier has the rest, but no more than
            its size over the hot tier's, so that its first few rows do not crowd every batch.
        max_age: Rows turn cold after this many learner updates, or if None only by overflow.
        sweep: How many other rows an agent rescores for each that it learns from.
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
        max_age: Count | None = None,
        sweep: Fraction = 0.0625,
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
        self.max_age, self.sweep = max_age, sweep

    @classmethod
    def reference(cls, **options: Any) -> Self:
        """A replay with the values that EchoRL's authors give, apart from any in `options`."""
        sizes = {"hot_capacity": 1_000_000, "cold_capacity": 10_000_000, "max_age": 1_000}
        return cls(**{**sizes, "hot_fraction": 0.7, "temperature": 1.0, "alpha": 1.0, **options})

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
                check_range(scores)
                self._ring.rewards(serials[self._not_dropped(serials)])  # refuses an unknown row
                self._count_update()
                self._tiers.update(serials, self._surprise.of_scores(scores))

    def rescore(self, index: np.ndarray, error: Tensor | np.ndarray, plans: PlanFinder) -> None:
        serials = check_index(index)
        if not len(serials):
            return
        found = check_plans(plans(None), len(serials))
        with self._lock:
            tiers = self._tiers
            self._score(serials, found, learn=True)
            self._count_update()
            others = self._sweep.due(len(serials), tiers.oldest, tiers.added)
            if others is not None:  # neighbours are no fair sample, so the statistics stay
                self._score(others, check_plans(plans(others), len(others)), learn=False)

    def metrics(self) -> dict[str, float]:
        """`effective_sample_size` is 1 / ΣP²: how many equally likely rows would be as varied."""
        with self._lock:
            tiers = self._tiers
            return super().metrics() | {
                "hot_size": float(len(tiers.hot)),
                "cold_size": float(len(tiers.cold)),
                "cold_bytes": float(self._disk.bytes_before(self._evicted)),
                "cold_share": tiers.cold_share,
                "effective_sample_size": tiers.effective_size(),
                "beta": self._now(self.beta),
            }

    def _allocate(self) -> None:
        super()._allocate()
        self._surprise = Surprise(self._kernels, self.alpha, self.clip, self.temperature)
        self._ages, self._sweep = Ages(self.max_age or 0), Sweep(self.sweep)
        self._rescored = 0  # stands in for the learner's updates where there is no agent

    def _append(self, rows: Transitions) -> None:
        if self.max_age is None:
            return super()._append(rows)
        updates = self._age()
        try:
            return super()._append(rows)
        finally:
            self._ages.note(updates, self._tiers.added)

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._tiers.draw(self.rng, count, self._now(self.beta), self._read_ahead)

    def _score(self, serials: np.ndarray, plans: np.ndarray, learn: bool) -> None:
        try:
            rewards = self._ring.rewards(serials)
        except StorageError:  # rare, so it is not looked for first
            held = self._not_dropped(serials)
            serials, plans = serials[held], plans[held]
            rewards = self._ring.rewards(serials)
        if len(serials):
            self._tiers.update(serials, self._surprise.of_plans(plans, rewards, learn))

    def _not_dropped(self, serials: np.ndarray) -> np.ndarray:
        return (serials >= self._tiers.oldest) | (serials < 0)

    def _count_update(self) -> None:
        self._rescored += 1
        if self.max_age is not None:
            self._age()

    def _age(self) -> int:
        """Demotes the rows that have reached `max_age`, and returns the number of updates."""
        clock = self.context.clock
        updates = self._rescored if clock is None else clock.updates
        if (aged := self._ages.aged(updates)) > self._tiers.demoted:
            self._demote(aged)
        return updates

    def _parts(self) -> dict[str, Surprise | Ages | Sweep]:
        return {"surprise": self._surprise, "ages": self._ages, "sweep": self._sweep}

    def _save(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return super()._save() | parts | {"rescored": self._rescored}

    def _load(self, state: Mapping[str, Any]) -> None:
        super()._load(state)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._rescored = int(state["rescored"])
