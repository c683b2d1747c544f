"""What the loggers that compare evaluations share."""

import math
import warnings
from collections.abc import Mapping
from typing import Any, Literal

from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.internal import internal
from rlkit.common.module import Context
from rlkit.run.loggers.base import Logger

Mode = Literal["max", "min"]
_OF_EVALUATIONS = ("eval_return", "eval_success_rate")


class Judge(Logger):
    """Reads `metric` in the row of each periodic evaluation. `mode` says which way is better."""

    metric: str
    mode: Mode

    def setup(self, context: Context) -> None:
        self.need_evaluations(context)
        self._missing_from: list[str] | None = None  # the keys of the last row, if it lacked it
        self._warned = False

    @internal
    def score(self, agent: Any, metrics: Mapping[str, float]) -> float | None:
        """The metric, or None if this row has no evaluation or the metric has no value yet."""
        if "eval_return" not in metrics:
            return None
        if self.metric in metrics:
            self._missing_from = None
            return float(metrics[self.metric])
        if self.metric == "eval_success_rate":
            raise ConfigError(
                f"{type(self).__name__}'s metric is 'eval_success_rate', but the env reports no "
                "success in its info. Use 'eval_return'."
            )
        if self.metric.startswith("eval_"):
            raise ConfigError(
                f"{type(self).__name__}'s metric is {self.metric!r}, which evaluations do not "
                f"give. {suggest(self.metric, _OF_EVALUATIONS)}"
            )
        self._missing_from = list(metrics)
        if metrics["updates"] and metrics["episodes"]:  # by now, nearly every metric has a value
            self._warn()
        return None

    @internal
    def beats(self, value: float, best: float | None, by: float = 0.0) -> bool:
        if not math.isfinite(value):
            return False
        return best is None or (value - best if self.mode == "max" else best - value) > by

    def on_train_end(self, agent: Any, metrics: Mapping[str, float]) -> None:
        if self.metric not in metrics:
            self._warn()

    def _warn(self) -> None:
        if self._missing_from is not None and not self._warned:
            self._warned = True
            warnings.warn(
                f"{type(self).__name__}'s metric {self.metric!r} is not among the metrics, and it "
                f"does nothing until it is. {suggest(self.metric, self._missing_from, most=60)}",
                RlkitWarning,
                stacklevel=2,
            )
