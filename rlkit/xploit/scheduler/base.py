"""The queue that every scheduler keeps. It knows no tensors, processes or clock."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.internal import internal
from rlkit.common.module import Context, Module
from rlkit.common.options import Count, Natural, Positive
from rlkit.xploit.scheduler.efficiency import BandwidthEfficiencyTracker

#: Names a rollout: an env's number, or a request's id. It must be an int or a str to be saved.
Key: TypeAlias = Any
#: Gives the value of each of some waiting rollouts, of any sign and in any unit.
Worth: TypeAlias = Callable[[list[Key]], Sequence[float] | np.ndarray]

DEFAULT_TIMEOUT = 30.0
_SMOOTHING = 0.1  # the weight of the newest step in a rollout's cost


class Scheduler(Module):
    """Admits rollouts one step at a time: `submit`, `admit`, `finish`. A subclass gives `choose`.

    It works without being built. Times are seconds on any clock of the caller's.

    Args:
        max_concurrent: The most steps that run at once.
        timeout: The seconds that one step may take. An agent's `env_timeout` replaces the default.
        max_restarts: How often each rollout may be restarted after it hangs or dies.
    """

    kind = "scheduler"

    def __init__(
        self,
        max_concurrent: Count = 128,
        *,
        timeout: Positive = DEFAULT_TIMEOUT,
        max_restarts: Natural = 3,
    ) -> None:
        self.max_concurrent, self.max_restarts = max_concurrent, max_restarts
        self.timeout = self._own_timeout = timeout
        self.clear()

    def setup(self, context: Context) -> None:
        self.timeout = self._own_timeout
        if "env_timeout" in context.explicit:
            self.timeout = self.inherited["timeout"] = context.options["env_timeout"]
            if self._own_timeout not in (DEFAULT_TIMEOUT, self.timeout):
                raise ConfigError(
                    f"{type(self).__name__} has timeout={self._own_timeout}, but the agent has "
                    f"env_timeout={self.timeout}. Give it in one place."
                )
        self.clear()

    def clear(self) -> None:
        """Forgets every rollout and every total."""
        self.tracker = BandwidthEfficiencyTracker()
        #: When each waiting rollout was submitted, the oldest first.
        self.waiting: dict[Key, float] = {}
        self.running: set[Key] = set()
        #: The smoothed cost of a step, for each rollout that has one.
        self.costs: dict[Key, float] = {}
        #: The steps that each known rollout has finished.
        self.steps: dict[Key, int] = {}
        self.admitted = self.restarts = 0
        self._restarted: dict[Key, int] = {}
        self._total_wait = self._longest_wait = 0.0

    def choose(self, count: int, now: float, worth: Worth | None) -> list[Key]:
        """Which `count` of `waiting` to run. Called only when they do not all fit."""
        raise NotImplementedError

    def submit(self, key: Key, now: float, cost: float | None = None) -> None:
        """Queues a rollout's next step. Give its `cost` if that is known beforehand."""
        if key in self.waiting or key in self.running:
            raise ConfigError(f"Rollout {key!r} already has a step under way. Finish it first.")
        if cost is not None:
            self.costs[key] = _checked(cost)
        self.waiting[key] = now
        self.steps.setdefault(key, 0)

    def admit(self, now: float, most: int | None = None, worth: Worth | None = None) -> list[Key]:
        """Starts as many waiting steps as fit, and no more than `most`.

        Unless more are waiting than `max_concurrent` admits, the oldest go first.
        """
        waiting, free = self.waiting, self.max_concurrent - len(self.running)
        count = min(free, len(waiting), free if most is None else most)
        if count <= 0:
            return []
        keys = self._choice(count, now, worth) if len(waiting) > free else self.oldest(count)
        waits = [now - waiting.pop(key) for key in keys]
        self._total_wait += sum(waits)
        self._longest_wait = max(self._longest_wait, *waits)
        self.running.update(keys)
        self.admitted += len(keys)
        return keys

    def oldest(self, count: int) -> list[Key]:
        return list(islice(self.waiting, count))

    def finish(self, key: Key, cost: float | None = None) -> None:
        """Frees the place of a step that is done. `cost` is what it took, such as its seconds."""
        if key not in self.running:
            raise ConfigError(f"Rollout {key!r} has no step running. Submit and admit one first.")
        if cost is not None:
            before = self.costs.get(key, _checked(cost))
            self.costs[key] = before + _SMOOTHING * (cost - before)
        self.running.remove(key)
        self.steps[key] += 1

    def withdraw(self, keys: Iterable[Key]) -> None:
        """Drops these rollouts' waiting or running steps."""
        for key in list(keys):
            self.waiting.pop(key, None)
            self.running.discard(key)

    def forget(self, key: Key) -> None:
        """Withdraws a rollout that will not come back, so that it has no share."""
        self.withdraw([key])
        for table in (self.costs, self.steps, self._restarted):
            table.pop(key, None)

    @internal
    def allow_restart(self, key: Key) -> bool:
        """Counts a restart, or refuses one too many. After a refusal the count begins again."""
        before = self._restarted.pop(key, 0)
        if before >= self.max_restarts:
            return False
        self._restarted[key] = before + 1
        self.restarts += 1
        return True

    def record_update(self, weighted_pg_loss: float) -> None:
        """Adds one update of the learner to the cost in η_bw."""
        self.tracker.record_learner_update(weighted_pg_loss)

    def metrics(self) -> dict[str, float]:
        efficiency, steps = self.tracker.snapshot(), self.steps.values()
        return {
            "eta_bw": efficiency.eta_bw,
            "bandwidth_saved": efficiency.total_bandwidth_saved,
            "mean_wait": self._total_wait / max(self.admitted, 1),
            "max_wait": self._longest_wait,
            "restarts": self.restarts,
            "min_env_share": min(steps, default=0) / max(sum(steps), 1),
        }

    def state_dict(self) -> dict[str, Any]:
        """The totals. Queued steps belong to the caller, and costs to the machine."""
        return {
            "tracker": self.tracker.state_dict(),
            "steps": [list(pair) for pair in self.steps.items()],
            "admitted": self.admitted,
            "restarts": self.restarts,
            "waits": [self._total_wait, self._longest_wait],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.tracker.load_state_dict(state["tracker"])
        self.steps = dict.fromkeys([*self.waiting, *self.running], 0) | dict(state["steps"])
        self.admitted, self.restarts = int(state["admitted"]), int(state["restarts"])
        self._total_wait, self._longest_wait = map(float, state["waits"])

    @internal
    def add_totals(
        self, now: Mapping[str, Any], before: Mapping[str, Any] | None, start: int
    ) -> None:
        """Counts what a copy has done between two of its states. Its env 0 is env `start` here."""
        before = before or FifoScheduler().state_dict()
        parts = self.tracker.state_dict(), now["tracker"], before["tracker"]
        own, new, old = (np.array(part["totals"]) for part in parts)
        self.tracker.load_state_dict({"totals": own + new - old})
        counted = dict(before["steps"])
        for env, steps in now["steps"]:
            self.steps[start + env] = self.steps.get(start + env, 0) + steps - counted.get(env, 0)
        self.admitted += now["admitted"] - before["admitted"]
        self.restarts += now["restarts"] - before["restarts"]
        self._total_wait += now["waits"][0] - before["waits"][0]
        self._longest_wait = max(self._longest_wait, now["waits"][1])

    def _choice(self, count: int, now: float, worth: Worth | None) -> list[Key]:
        keys = list(self.choose(count, now, worth))
        if not len(keys) == len(self.waiting.keys() & keys) == count:
            raise ConfigError(
                f"{type(self).__name__}.choose returned {keys!r:.80}, but must return {count} "
                "different keys of self.waiting."
            )
        return keys


class FifoScheduler(Scheduler):
    """Runs whichever rollouts have waited longest."""

    def choose(self, count: int, now: float, worth: Worth | None) -> list[Key]:
        return self.oldest(count)


def _checked(cost: float) -> float:
    if not 0 <= cost < np.inf:
        raise ConfigError(f"cost must be a finite number (at least 0), but got {cost!r}.")
    return cost
