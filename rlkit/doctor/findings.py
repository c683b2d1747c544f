"""What a check reports."""

import shlex
from dataclasses import asdict, dataclass
from typing import Any, Literal

from rlkit.common.wording import counted

FORMAT, FORMAT_VERSION = "rlkit-diagnosis", 1

Level = Literal["info", "problem"]


@dataclass(frozen=True)
class Finding:
    """One thing that was seen, and what to change."""

    level: Level
    code: str  # stable, unlike the sentences
    seen: str
    advice: str = ""
    settings: tuple[str, ...] = ()  # each a KEY=VALUE for `--set`
    step: int | None = None
    run: str | None = None  # which one, in a folder of several

    def __str__(self) -> str:
        change = f"{self.advice} {_flags(self.settings)}".strip()
        lines = [f"{self.code}: {self.seen}", *([change] if change else [])]
        return f"{self.level:<9}" + "\n".join(lines).replace("\n", "\n" + " " * 9)


@dataclass(frozen=True)
class Diagnosis:
    """The findings about one subject."""

    subject: str
    findings: tuple[Finding, ...]

    @property
    def problems(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.level == "problem")

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def settings(self) -> tuple[str, ...]:
        """All that the problems suggest. Where two set one key, the earlier finding has its way."""
        chosen: dict[str, str] = {}
        for finding in self.problems:
            for setting in finding.settings:
                chosen.setdefault(setting.partition("=")[0], setting)
        return tuple(chosen.values())

    def to_json(self) -> dict[str, Any]:
        findings = [asdict(f) | {"settings": list(f.settings)} for f in self.findings]
        head = {"format": FORMAT, "format_version": FORMAT_VERSION}
        return head | {"subject": self.subject, "ok": self.ok, "findings": findings}

    def __str__(self) -> str:
        lines, run = [self.subject], None
        for finding in self.findings:
            if finding.run != run:
                lines.append(f"\n{(run := finding.run)}")
            lines.append(str(finding))
        count = len(self.problems)
        verdict = f"{counted(count, 'problem')} found." if count else "No problem found."
        return "\n".join([*lines, "", verdict])


def number(value: float) -> str:
    """Three significant digits, or a whole number with commas."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _flags(settings: tuple[str, ...]) -> str:
    return " ".join(f"--set {shlex.quote(setting)}" for setting in settings)
