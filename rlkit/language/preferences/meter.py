"""The totals of labels, in a run's metrics."""

from collections.abc import Callable

from rlkit.agent.meter import Meter
from rlkit.xploit.backbone import Usage


class LabelMeter(Meter):
    """Goes on from another meter, and adds `more` figures to its own."""

    more: Callable[[], dict[str, float]]

    @classmethod
    def of(cls, meter: Meter, more: Callable[[], dict[str, float]]) -> Meter:
        new = cls()
        vars(new).update(vars(meter), more=more)
        return new

    def figures(self, usage: Usage, seconds: float) -> dict[str, float]:
        return super().figures(usage, seconds) | self.more()
