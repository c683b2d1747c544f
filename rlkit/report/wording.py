"""The verdict: the findings in plain sentences."""

from collections.abc import Iterator
from dataclasses import dataclass

from rlkit.evaluation import Estimate
from rlkit.report.cautions import cautions
from rlkit.report.findings import CLAIMS, Finding, Outcome
from rlkit.report.study import Measure, Study
from rlkit.report.tables import difference_places
from rlkit.report.text import decimals, interval, listed, number, p_value, visible

_MOST_DETAILED = 4  # methods that get a paragraph each
_HEADLINES: dict[Outcome, str] = {
    "better": "{names} {are} better than {baseline}.",
    "worse": "{names} {are} worse than {baseline}.",
    "provisional": "{names} {are} {side} {baseline}, but runs are missing, and they could "
    "overturn that.",
    "mixed": "The tasks disagree: {names} {are} ahead of {baseline} on some and behind on others.",
    "unclear": "For {names} against {baseline}, the test and the intervals disagree, so no "
    "difference is claimed.",
    "no evidence": "There is no evidence that {any} differs from {baseline}. That does not show "
    "that they are equal.",
    "too few seeds": "There are too few seeds to compare {names} with {baseline}.",
    "no data": "{names} cannot be compared with {baseline}: on no task do both have a finished "
    "run{curve}.",
}


@dataclass(frozen=True)
class Part:
    label: str
    headlines: list[str]
    details: list[str]


@dataclass(frozen=True)
class Verdict:
    parts: list[Part]
    cautions: list[str]

    def __str__(self) -> str:
        blocks = [
            [f"{part.label}: {' '.join(part.headlines)}", *(f"- {line}" for line in part.details)]
            for part in self.parts
        ]
        if self.cautions:
            blocks.append(["Bear in mind:", *(f"- {line}" for line in self.cautions)])
        return "\n\n".join("\n".join(map(visible, block)) for block in blocks)


def word(study: Study, findings: list[Finding]) -> Verdict:
    parts = [
        _part(study, measure, [finding for finding in findings if finding.measure is measure])
        for measure in study.measures
    ]
    return Verdict(parts, list(cautions(study, findings)))


def _part(study: Study, measure: Measure, findings: list[Finding]) -> Part:
    label, base = measure.name.capitalize(), study.baseline
    if not any(measure.known.values()):
        return Part(label, ["No run finished, so nothing can be concluded."], [])
    if not findings:
        iqm = measure.aggregates[base]["iqm"]
        alone = f"{base} is the only method, so nothing is compared."
        own = f"Its IQM is {_with_interval(iqm, decimals([iqm.value]))}{_unit(study)}."
        return Part(label, [alone, own] if measure is study.final else [own], [])
    if not measure.known[base]:
        lack = "finished run" if measure is study.final else "finished run with a curve"
        advice = "so nothing is compared. Choose another baseline."
        return Part(label, [f"The baseline, {base}, has no {lack}, {advice}"], [])
    tested = [finding for finding in findings if finding.pairs]
    shown = [finding for finding in tested if not finding.single_runs]
    if len(shown) > _MOST_DETAILED:
        shown = [finding for finding in shown if finding.outcome in CLAIMS]
    details = [_detail(study, finding) for finding in shown if len(shown) <= _MOST_DETAILED]
    if short := [finding for finding in tested if finding.outcome == "too few seeds"]:
        details.append(_seeds_advice(short))
    return Part(label, list(_headlines(measure, findings)), details)


def _headlines(measure: Measure, findings: list[Finding]) -> Iterator[str]:
    for outcome, template in _HEADLINES.items():
        groups: dict[str, list[Finding]] = {}
        for finding in (finding for finding in findings if finding.outcome == outcome):
            behind = outcome == "provisional" and finding.direction < 0
            groups.setdefault("behind" if behind else "ahead of", []).append(finding)
        for side, group in groups.items():
            yield template.format(
                names=listed((finding.method for finding in group), most=10),
                any=listed((finding.method for finding in group), most=10, word="or"),
                are="are" if len(group) > 1 else "is",
                baseline=measure.baseline,
                side=side,
                curve=" with a curve" * (measure.key == "area"),
            )
    if split := [f.method for f in findings if f.disagree and f.outcome != "mixed"]:
        yield f"But for {listed(split, 10)} the tasks disagree: on some, the order is reversed."


def _detail(study: Study, finding: Finding) -> str:
    gain = _with_interval(finding.difference, difference_places(study, finding), sign=True)
    p = p_value(finding.p)
    total = len(study.tasks)
    only = f", on {_some_of(list(finding.pairs), total)} only" * (len(finding.pairs) < total)
    text = (
        f"{finding.method}{only}: IQM difference {gain}, probability of improvement "
        f"{_with_interval(finding.improvement, 2)}, adjusted p {'= ' * p[0].isdigit()}{p}."
    )
    ahead, behind = finding.tasks_led(1), finding.tasks_led(-1)
    if len(finding.pairs) > 1 and (ahead or behind):
        sides = [
            f"{side} on {_some_of(tasks, len(finding.pairs))}"
            for side, tasks in (("ahead", ahead), ("behind", behind))
            if tasks
        ]
        chance = ", a split that may be chance" * (len(sides) == 2 and not finding.disagree)
        text += f" In these runs it is {', and '.join(sides)}{chance}."
    return text


def _some_of(tasks: list[str], total: int) -> str:
    if len(tasks) == total:
        return "both tasks" if total == 2 else f"all {total} tasks"
    return listed(tasks) if len(tasks) <= 3 else f"{len(tasks)} of {total} tasks"


def _seeds_advice(short: list[Finding]) -> str:
    needed = max(finding.seeds_needed for finding in short)
    single = dict.fromkeys(task for finding in short for task in finding.single_runs)
    why = (
        f"A single run, as on {listed(single, 3)}, gives no interval."
        if single
        else "With so few runs, even winning every time could be chance."
    )
    return f"{why} It takes at least {needed} seeds a task to show a difference here."


def _with_interval(estimate: Estimate, places: int, sign: bool = False) -> str:
    return f"{number(estimate.value, places, sign)} {interval(estimate, places, sign)}".strip()


def _unit(study: Study) -> str:
    return ", in normalised scores" * study.is_normalized
