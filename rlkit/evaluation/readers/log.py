"""What a training log says of one run, before it is set beside the others."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlkit.evaluation.results import Curve, Run

WINDOW = 100  # episodes, as in rlkit's and Stable-Baselines3's own means
EVALUATION = "the mean return of the last evaluation"
TRAINING = f"the mean return of the last {WINDOW} training episodes"
_POINTS = 500  # the most in a curve


@dataclass
class Log:
    """A method, task or seed that it does not name is taken from its path."""

    path: Path
    meaning: str = ""  # what its score is
    method: str | None = None
    task: str | None = None
    seed: int | str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    curve: Curve | None = None
    last: float | None = None  # the return at its last step, which may be NaN
    error: str | None = None  # that ended it
    unfinished: str | None = None  # how that shows
    steps_per_second: float | None = None
    notes: list[str] = field(default_factory=list)

    def trace(self, steps: ArrayLike, returns: ArrayLike, are_episodes: bool = False) -> None:
        """Sets the curve. Single episodes become means over the latest `WINDOW` of them."""
        x, y = np.asarray(steps, float), np.asarray(returns, float)
        if not x.size:
            return
        order = np.argsort(x, kind="stable")
        x, y = x[order], y[order]
        if are_episodes:
            seen = np.minimum(np.arange(1, y.size + 1), WINDOW)
            y = np.convolve(y, np.ones(WINDOW))[: y.size] / seen
        self.last = float(y[-1])
        kept = np.flatnonzero(np.append(np.diff(x) > 0, True) & np.isfinite(y))
        if kept.size > _POINTS:
            kept = kept[np.linspace(0, kept.size - 1, _POINTS).round().astype(int)]
        self.curve = Curve(x[kept], y[kept]) if kept.size else None

    def check_budget(self, reached: float, budget: float, slack: float = 0) -> None:
        if reached + slack < budget:
            self.unfinished = f"It has reached step {reached:,.0f} of {budget:,.0f}."

    def run(self, method: str, task: str, seed: int | str) -> Run:
        facts: dict[str, Any] = {
            "curve": self.curve,
            "config": self.config,
            "steps_per_second": self.steps_per_second,
            "details": {"from_training": True} if self.meaning == TRAINING else {},
        }
        if self.error:
            return Run(method, task, seed, status="failed", error=self.error, **facts)
        if self.last is not None and not np.isfinite(self.last):
            error = "Its last return is not a finite number."
            return Run(method, task, seed, status="failed", error=error, **facts)
        if self.unfinished or self.last is None:
            error = self.unfinished or "It has logged no return."
            return Run(method, task, seed, status="unfinished", error=error, **facts)
        return Run(method, task, seed, self.last, **facts)


def setting(text: str) -> int | float | str:
    """A value that a log holds as text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
