"""The contract of a scheduler. It is driven by hand, on a clock that only counts."""

from typing import Any

import numpy as np

from rlkit.testing.compare import expect_same, snapshot
from rlkit.testing.contracts import shared
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError
from rlkit.testing.subject import Subject

_ROLLOUTS, _PLACES, _ROUNDS = 8, 3, 40


def admits(subject: Subject) -> None:
    """It fills the free places and no more, each with a different rollout that is waiting."""
    _drive(subject.module())


def determinism(subject: Subject) -> None:
    """One seed and the same events give one order, with no use of the global generators."""
    expect_repeatable(lambda: {"admitted": _drive(subject.module())})


def state(subject: Subject) -> None:
    """From a checkpoint, a new one has the same state and metrics."""
    _drive(scheduler := subject.module())
    saved, loaded = (
        snapshot({"state_dict": one.state_dict(), "metrics": one.metrics()})
        for one in (scheduler, shared.restored(subject, scheduler))
    )
    expect_same(saved, loaded, "After loading", shared.LOST_STATE)


def _drive(scheduler: Any) -> list[list[int]]:
    """Keeps more rollouts waiting than fit, so that it has to choose. Returns its choices."""
    scheduler.max_concurrent, rng = _PLACES, np.random.default_rng(0)
    values, running, order = rng.normal(size=_ROLLOUTS), list[int](), []
    for key in range(_ROLLOUTS):
        scheduler.submit(key, 0.0)
    for now in np.linspace(0, 2, _ROUNDS).tolist():
        waiting, free = set(range(_ROLLOUTS)) - set(running), _PLACES - len(running)
        keys = list(scheduler.admit(now, worth=lambda keys: values[keys]))
        if not len(keys) == len(waiting & set(keys)) == free:
            raise BreachError(
                f"With {free} free places and {sorted(waiting)} waiting, it admitted {keys}.",
                "`admit` is overridden, or `choose` changes `waiting` or `running`.",
            )
        order.append(keys)
        running += keys
        for _ in range(rng.integers(1, _PLACES + 1)):
            scheduler.finish(key := running.pop(0), cost=0.01 * (1 + key))
            scheduler.submit(key, now)
    return order


CLAUSES = [shared.builds, shared.config, admits, determinism, state, shared.trains]
