"""How a clause ends, and what `check` makes of that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import indent

from rlkit.common.errors import RlkitError


class BreachError(Exception):
    """Raised by a clause that does not hold, with what happened and its likely cause."""

    def __init__(self, found: str, cause: str) -> None:
        super().__init__(found, cause)
        self.found, self.cause = found, cause


class InapplicableError(Exception):
    """Raised by a clause about something that the target does not have, such as a kernel."""


@dataclass(frozen=True)
class Failure:
    expected: str
    found: str
    cause: str


@dataclass
class Report:
    """What became of each clause, by name."""

    kind: str
    target: str
    passed: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    inapplicable: dict[str, str] = field(default_factory=dict)  # each with the reason
    broken: dict[str, Failure] = field(default_factory=dict)
    setting: str = ""  # the agent and the spaces that were used

    def __str__(self) -> str:
        verdict = "breaks" if self.broken else "keeps"
        setting = f" ({self.setting})" if self.setting else ""
        lines = [f"The {self.kind} {self.target} {verdict} its contract{setting}."]
        for name, failure in self.broken.items():
            lines += ["", f"{name}:"]
            lines += [_entry("Expected", failure.expected), _entry("Found", failure.found)]
            lines += [_entry("Likely cause", failure.cause)]
        rest = {"Passed": self.passed, "Skipped": self.skipped, "Do not apply": self.inapplicable}
        totals = [f"{label}: {', '.join(names)}." for label, names in rest.items() if names]
        return "\n".join([*lines, "", *totals] if totals else lines)


class ContractError(RlkitError, AssertionError):
    """Some clauses do not hold. `reports` has one for each target that broke any."""

    def __init__(self, reports: Sequence[Report]) -> None:
        super().__init__(reports)
        self.reports = list(reports)

    @property
    def broken(self) -> dict[str, Failure]:
        """The clauses that do not hold, by name."""
        return {name: f for report in self.reports for name, f in report.broken.items()}

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.reports))


def _entry(label: str, text: str) -> str:
    return f"  {label}: {indent(text, '    ').lstrip()}"
