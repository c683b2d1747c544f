"""Scheduling by worth per unit of cost."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.common.errors import ConfigError, TrainingError
from rlkit.common.options import Count, Fraction, Natural, Positive
from rlkit.kernels import bandwidth_aware_priorities, effective_bandwidth_cost
from rlkit.xploit.scheduler.base import DEFAULT_TIMEOUT, Key, Scheduler, Worth


class BandwidthAwareScheduler(Scheduler):
    """Runs overdue rollouts, then those below their floor share, then the best by priority.

    Args:
        max_concurrent: The most steps that run at once.
        timeout: The seconds that one step may take.
        max_restarts: How often each rollout may be restarted after it hangs or dies.
        deadline: The seconds after which a waiting step goes before all that came later.
        floor_share: The part of an equal share of the steps that every rollout is offered.
    """

    def __init__(
        self,
        max_concurrent: Count = 128,
        *,
        timeout: Positive = DEFAULT_TIMEOUT,
        max_restarts: Natural = 3,
        deadline: Positive = 1.0,
        floor_share: Fraction = 0.25,
    ) -> None:
        super().__init__(max_concurrent, timeout=timeout, max_restarts=max_restarts)
        self.deadline, self.floor_share = deadline, floor_share

    def compute_priority(
        self,
        reward: ArrayLike,
        seq_len: ArrayLike,
        queue_time: ArrayLike = 0.0,
        reuse_len: ArrayLike = 0,
    ) -> Any:
        """EchoRL's r / (b_eff + q + ε) as written, in which waiting lowers the priority."""
        cost = effective_bandwidth_cost(seq_len, reuse_len)
        return bandwidth_aware_priorities(reward, cost, queue_time)

    def clear(self) -> None:
        super().clear()
        self._values: dict[Key, float] = {}  # of waiting steps, each asked for once
        self._served: dict[Key, float] = {}  # the count of admissions up to which a floor is met

    def choose(self, count: int, now: float, worth: Worth | None) -> list[Key]:
        chosen = [key for key in self.oldest(count) if now - self.waiting[key] >= self.deadline]
        rest = list(self.waiting)[len(chosen) :]
        if self.floor_share:
            served, since = self._served, self.admitted - self._period()
            owed = [key for key in rest if served.setdefault(key, self.admitted) <= since]
            if owed:
                chosen += sorted(owed, key=served.__getitem__)[: count - len(chosen)]
                rest = [key for key in rest if served[key] > since]
        if len(chosen) < count:
            best = np.argsort(-self._priorities(rest, now, worth), kind="stable")
            chosen += [rest[index] for index in best[: count - len(chosen)].tolist()]
        return chosen

    def admit(self, now: float, most: int | None = None, worth: Worth | None = None) -> list[Key]:
        keys = super().admit(now, most, worth)
        if self._served or self._values:  # not until there has been a choice
            period, admitted = self._period(), self.admitted
            for key in keys:
                self._values.pop(key, None)
                # A late turn brings the next one forward, but no rollout saves up turns.
                due = self._served.get(key, admitted) + period
                self._served[key] = min(max(due, admitted - period), admitted)
        return keys

    def withdraw(self, keys: Iterable[Key]) -> None:
        keys = list(keys)
        super().withdraw(keys)
        for key in keys:
            self._values.pop(key, None)

    def forget(self, key: Key) -> None:
        super().forget(key)
        self._served.pop(key, None)

    def _period(self) -> float:
        """The admissions among which each rollout is owed one."""
        return len(self.steps) / self.floor_share if self.floor_share else 0.0

    def _priorities(self, keys: list[Key], now: float, worth: Worth | None) -> np.ndarray:
        """softplus(value / mean abs value) / (cost / mean cost + part of the deadline left + ε)."""
        values = self._appraise(keys, worth) if worth else [0.0] * len(keys)
        known = [self.costs[key] for key in keys if key in self.costs]
        usual = sum(known) / len(known) if any(known) else 1.0
        size = sum(map(abs, values)) / len(keys) or 1.0
        return bandwidth_aware_priorities(
            np.logaddexp(0.0, [value / size for value in values]),
            np.array([self.costs.get(key, usual) / usual for key in keys]),
            np.array([max(1 - (now - self.waiting[key]) / self.deadline, 0.0) for key in keys]),
        )

    def _appraise(self, keys: list[Key], worth: Worth) -> list[float]:
        if new := [key for key in keys if key not in self._values]:
            values = np.asarray(worth(new), np.float64)
            if values.shape != (len(new),):
                raise ConfigError(
                    f"worth was asked about {len(new)} rollouts, but returned shape "
                    f"{values.shape}. Return one number for each."
                )
            if not np.isfinite(values).all():
                raise TrainingError(
                    f"The worth of rollout {new[int(np.isfinite(values).argmin())]!r} is not "
                    "finite, so it cannot be ranked. If a critic gave it, lower lr."
                )
            self._values.update(zip(new, values.tolist(), strict=True))
        return [self._values[key] for key in keys]
