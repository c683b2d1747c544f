"""The rule that decides whether a method differs from the baseline."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from rlkit.evaluation import Comparison, Estimate
from rlkit.report.permutation import RankTest, holm, least_p
from rlkit.report.study import RESAMPLES, Measure, Study, few_runs_allowed

ALPHA = 0.05
Outcome: TypeAlias = Literal[
    "better", "worse", "provisional", "mixed", "unclear", "no evidence", "too few seeds", "no data"
]
CLAIMS = ("better", "worse", "provisional", "mixed")


class Finding:
    """One method against the baseline, by one measure, on the tasks where both have it."""

    def __init__(self, method: str, measure: Measure) -> None:
        self.method, self.measure = method, measure
        own, other = measure.known[method], measure.known[measure.baseline]
        self.pairs = {task: (own[task], other[task]) for task in own if task in other}
        self.counts = [(len(x), len(y)) for x, y in self.pairs.values()]
        self.family: list[Finding] = [self]  # all that were tested
        self.p = self.crossing_p = 1.0  # both adjusted for the family, by `compare`

    @cached_property
    def test(self) -> RankTest:
        return RankTest(list(self.pairs.values()))

    @cached_property
    def raw_p(self) -> float:
        return self.test.overall()

    @cached_property
    def difference(self) -> Estimate:
        return self._comparison().difference("iqm")

    @cached_property
    def improvement(self) -> Estimate:
        return self._comparison().probability_of_improvement()

    @property
    def direction(self) -> int:
        return int(np.sign(self.test.leads.sum()))

    def tasks_led(self, direction: int) -> list[str]:
        """Where the method wins most pairs of runs (1) or loses most (−1), the clearest first."""
        leads = dict(zip(self.pairs, self.test.leads * direction, strict=True))
        return sorted((task for task in leads if leads[task] > 0), key=lambda task: -leads[task])

    @property
    def single_runs(self) -> list[str]:
        """The tasks that leave no interval."""
        return [task for task, pair in self.pairs.items() if min(map(len, pair)) == 1]

    @property
    def seeds_needed(self) -> int:
        """The fewest with which a clean sweep would pass the test."""
        return next(n for n in range(2, 100) if self._passes(least_p([(n, n)] * len(self.pairs))))

    @property
    def disagree(self) -> bool:
        return self.crossing_p <= ALPHA

    @cached_property
    def missing(self) -> int:
        """The runs of either method that lack the measure, on tasks that both were given."""
        return sum(int(np.isnan(runs).sum()) for pair in self._planned() for runs in pair)

    @cached_property
    def outcome(self) -> Outcome:
        if not self.pairs:
            return "no data"
        if self.single_runs:
            return "too few seeds"
        if self.p <= ALPHA and self._intervals_agree():
            if self.missing and not self._survives_missing_runs():
                return "provisional"
            return "better" if self.direction > 0 else "worse"
        if self.disagree:
            return "mixed"
        if self.p <= ALPHA:
            return "unclear"
        return "no evidence" if self._passes(least_p(self.counts)) else "too few seeds"

    def as_json(self) -> dict[str, Any]:
        def ends(estimate: Estimate) -> dict[str, float | None]:
            return {k: None if math.isnan(v) else v for k, v in estimate._asdict().items()}

        return {
            "method": self.method,
            "baseline": self.measure.baseline,
            "measure": self.measure.key,
            "outcome": self.outcome,
            "tasks": list(self.pairs),
            "tasks_disagree": self.disagree,
            "missing_runs": self.missing,
            "iqm_difference": ends(self.difference) if self.pairs else None,
            "probability_of_improvement": ends(self.improvement) if self.pairs else None,
            "adjusted_p": self.p if self.pairs else None,
        }

    def _comparison(self) -> Comparison:
        x, y = ({task: pair[side] for task, pair in self.pairs.items()} for side in (0, 1))
        with few_runs_allowed():
            return Comparison(x, y, resamples=RESAMPLES)

    def _intervals_agree(self) -> bool:
        if self.direction > 0:
            return self.difference.low > 0 and self.improvement.low > 0.5
        return self.difference.high < 0 and self.improvement.high < 0.5

    def _planned(self) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        own, other = (self.measure.values[name] for name in (self.method, self.measure.baseline))
        return ((own[task], other[task]) for task in own if task in other)

    def _survives_missing_runs(self) -> bool:
        """Whether the test passes with the leader's missing runs last, and the other's first."""
        top = self.direction * np.inf
        pairs = [
            (np.where(np.isnan(x), -top, x), np.where(np.isnan(y), top, y))
            for x, y in self._planned()
        ]
        worst = RankTest(pairs)
        return bool(worst.leads.sum() * self.direction > 0) and self._passes(worst.overall())

    def _passes(self, raw_p: float) -> bool:
        """Whether it would with this p, while the other tests stay as they are."""
        others = [finding.raw_p for finding in self.family if finding is not self]
        return holm([raw_p, *others])[0] <= ALPHA


def compare(study: Study) -> list[Finding]:
    """Every other method against the baseline by every measure, as one family of tests."""
    findings = [Finding(method, measure) for measure in study.measures for method in study.rivals]
    family = [finding for finding in findings if finding.pairs]
    overall = holm([finding.raw_p for finding in family])
    crossing = holm([finding.test.crossing() for finding in family])
    for finding, p, crossing_p in zip(family, overall, crossing, strict=True):
        finding.family, finding.p, finding.crossing_p = family, p, crossing_p
    return findings
