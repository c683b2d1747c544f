"""Ends a run that has reached its goal, or has stopped gaining."""

import math
from collections.abc import Mapping
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Count, Natural, NonNegative
from rlkit.common.wording import counted
from rlkit.run.loggers.base import Logger
from rlkit.run.loggers.judging import Judge, Mode


class EarlyStopping(Judge):
    """Stops when `metric` reaches `threshold`, or after `patience` evaluations without a gain.

    A gain beats the last gain by more than `min_delta`. Evaluations before `min_steps` do not
    count. The run stays stopped until the rule is changed or taken out.
    """

    def __init__(
        self,
        threshold: float | None = None,
        patience: Count | None = None,
        min_delta: NonNegative = 0.0,
        min_steps: Natural = 0,
        metric: str = "eval_return",
        mode: Mode = "max",
    ) -> None:
        if threshold is None and patience is None:
            raise ConfigError("EarlyStopping would never stop. Give threshold, patience or both.")
        if min_delta and patience is None:
            raise ConfigError("EarlyStopping's min_delta is for patience. Give that too.")
        self.threshold, self.patience, self.min_delta = threshold, patience, min_delta
        self.min_steps, self.metric, self.mode = min_steps, metric, mode

    def setup(self, context: Context) -> None:
        super().setup(context)
        self._latest: tuple[float, int] | None = None  # a value and its step
        self._best: tuple[float, int] | None = None
        self._waited = 0

    def on_train_start(self, agent: Any) -> bool:
        return self.stop_reason() is None

    def on_log(self, agent: Any, metrics: Mapping[str, float]) -> bool:
        value = self.score(agent, metrics)
        is_new = self._latest is None or agent.steps > self._latest[1]
        if value is not None and is_new and agent.steps >= self.min_steps:
            self._latest, self._waited = (value, agent.steps), self._waited + 1
            if self.beats(value, self._best[0] if self._best else None, self.min_delta):
                self._best, self._waited = self._latest, 0
        return self.stop_reason() is None

    def stop_reason(self) -> str | None:
        if self._latest is None:
            return None
        value, goal = self._latest[0], self.threshold
        if goal is not None and math.isfinite(value) and not self.beats(goal, value):
            return f"{self.metric} is {value:.6g}, which reaches the threshold of {goal:.6g}"
        if self.patience is None or self._waited < self.patience:
            return None
        count = counted(self._waited, "evaluation")
        if self._best is None:
            return f"{self.metric} has not been finite in {count}"
        gain = f"gained more than {self.min_delta:g}" if self.min_delta else "improved"
        best, steps = self._best
        return f"{self.metric} has not {gain} in {count}, since {best:.6g} at step {steps:,}"

    def succeed(self, previous: Logger) -> None:
        """Another threshold or patience judges the same record. Other changes start a new one."""
        if all(self.config[key] == previous.config[key] for key in ("metric", "mode", "min_steps")):
            self.load_state_dict(previous.state_dict())

    def state_dict(self) -> dict[str, Any]:
        own = {"latest": self._latest, "best": self._best, "waited": self._waited}
        return {**super().state_dict(), **own}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._latest, self._best, self._waited = state["latest"], state["best"], state["waited"]
