"""The verdict: findings, and what limits them, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlkit.common.wording import counted
from rlkit.evaluation import Estimate
from rlkit.evaluation.bootstrap import ENOUGH_RUNS
from rlkit.evaluation.results import CAUTION
from rlkit.report.findings import CLAIMS, Finding, Outcome
from rlkit.report.permutation import concordance
from rlkit.report.study import Measure, Study, curves_of
from rlkit.report.tables import difference_places
from rlkit.report.text import decimals, interval, listed, number, p_value, ranged, visible

_MOST_DETAILED = 4  # methods that get a paragraph each
_VARIED = 5  # different returns in a curve, from which two that are equal are no accident
_ALIKE = 0.01  # the p at which seeds count as ranking alike across tasks
_SAME_LENGTH = 0.9  # the shortest curve's share of the longest
_LATE = 0.25  # of an area's last step, after which its start is remarked on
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
    cautions = [
        *(note.removeprefix(CAUTION) for note in study.results.notes if note.startswith(CAUTION)),
        *_unlike_scores(study),
        *_dependent_runs(study, findings),
        *_missing_runs(study, findings),
        *_gaps(study),
        *_few_seeds(study),
        *_saturation(study),
        *_curves(study),
    ]
    if any(
        f.outcome == "no evidence" and f.difference.low * f.difference.high > 0 for f in findings
    ):
        cautions.append(
            "An interval that leaves out zero is not enough: it is too narrow with few runs, and "
            "makes no allowance for the number of comparisons."
        )
    if study.has_own_scale and study.final.block:
        cautions.append(
            "Each task is scaled by its own range in these results, so a difference may be small "
            "in the task's units. A reference gives a fixed scale."
        )
    if len(study.rivals) > 1 and any(finding.pairs for finding in findings):
        cautions.append(f"Each method is tested against {study.baseline}, not against the others.")
    return Verdict(parts, cautions)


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


def _unlike_scores(study: Study) -> Iterator[str]:
    done = study.results.select(status="done")
    others = {run.task for run in done if not run.details.get("from_training")}
    if mixed := [r.method for r in done if r.details.get("from_training") and r.task in others]:
        yield (
            f"Scores of {listed(dict.fromkeys(mixed))} are returns during training, with "
            "exploration, and stand beside scores that may be evaluations. That alone can make a "
            "difference."
        )


def _dependent_runs(study: Study, findings: list[Finding]) -> Iterator[str]:
    """Signs that there are fewer independent runs than the test has counted."""
    claimed = [finding.method for finding in findings if finding.outcome in CLAIMS]
    copied, alike = [], []
    for method in dict.fromkeys([study.baseline, *claimed] if claimed else []):
        curves = [(task, c) for task in study.tasks for c in study.curves(task, method)]
        varied = [(task, c) for task, c in curves if len(set(c.returns)) >= _VARIED]
        if len(set(varied)) < len(varied):
            copied.append(method)
        tasks = [
            {run.seed: run.score for run in runs if run.score is not None}
            for runs in study.scaled[method].values()
        ]
        tasks = [scores for scores in tasks if scores]
        seeds = [seed for seed in tasks[0] if all(seed in scores for scores in tasks)]
        if concordance(np.array([[scores[s] for s in seeds] for scores in tasks])) <= _ALIKE:
            alike.append(method)
    if copied:
        yield (
            f"Some runs of {listed(copied)} have the very same curve, as with one seed used "
            "twice. The test counts them as separate runs, so its p is too small."
        )
    if alike:
        yield (
            f"The same seeds of {listed(alike)} do well on most tasks. If one trained policy was "
            "scored on several tasks, p is too small: give each policy one score, over all tasks."
        )


def _missing_runs(study: Study, findings: list[Finding]) -> Iterator[str]:
    for status, verb in (("failed", "failed"), ("unfinished", "did not finish")):
        counts = Counter(run.method for run in study.results if run.status == status)
        if counts:
            whose = listed(f"{count} of {method}" for method, count in counts.items())
            yield f"{counts.total()} of {counted(len(study.results), 'run')} {verb}: {whose}."
    if any(run.status != "done" for run in study.results) and study.final.block:
        yield (
            "The numbers count finished runs only, which flatters a method whose bad runs are "
            "the ones missing."
        )
    if held := [f.method for f in findings if f.missing and f.outcome in ("better", "worse")]:
        yield (
            f"For {listed(dict.fromkeys(held))}, each finding of better or worse passes the test "
            "even if every missing run goes against it."
        )


def _gaps(study: Study) -> Iterator[str]:
    final = study.final
    if not final.block:
        return
    gaps = [
        f"{method} on {listed((task for task in study.tasks if task not in has), 3)}"
        for method, has in final.known.items()
        if len(has) < len(study.tasks)
    ]
    if gaps:
        more = f"; and for {counted(len(gaps) - 4, 'more method')}" * (len(gaps) > 4)
        yield (
            f"Scores are lacking for {'; for '.join(gaps[:4])}{more}. "
            "A comparison uses only the tasks that both methods have."
        )
    for measure in study.measures:
        tasks = [task for task in study.tasks if task not in measure.tasks]
        methods = [method for method in study.methods if method not in measure.block]
        left = [
            f"the {kind}{'s' * (len(names) > 1)} {listed(names)}"
            for kind, names in (("task", tasks), ("method", methods))
            if names
        ]
        same = measure.tasks == final.tasks and measure.block.keys() == final.block.keys()
        if left and (measure is final or not same):
            yield f"Aggregates of the {measure.name} leave out {', and '.join(left)}."


def _few_seeds(study: Study) -> Iterator[str]:
    counts = [len(runs) for tasks in study.final.known.values() for runs in tasks.values()]
    if counts and max(counts) == 1:
        yield "One seed a task shows no spread, so there are no intervals."
    elif counts and min(counts) < ENOUGH_RUNS:
        yield (
            f"With {ranged(counts, 'finished run')} a task, intervals are too narrow. "
            f"Use at least {ENOUGH_RUNS} seeds, and better 10."
        )


def _saturation(study: Study) -> Iterator[str]:
    saturated = []
    for task in study.tasks:
        each = [has[task] for has in study.final.known.values() if task in has]
        if len(each) > 1:
            top = max(runs.max() for runs in each)
            if sum(len(runs) > 1 and np.mean(runs == top) >= 0.5 for runs in each) > 1:
                saturated.append(task)
    if saturated:
        yield (
            f"Final scores saturate on {listed(saturated)}: several methods share the top score "
            "in half of their runs or more."
            + " The area under the curve can still tell them apart."
            * bool(study.spans)
        )


def _curves(study: Study) -> Iterator[str]:
    ends = {task: [curve.steps[-1] for curve in study.curves(task)] for task in study.tasks}
    uneven = [
        f"{task} ({min(last):,.0f} to {max(last):,.0f} steps)"
        for task, last in ends.items()
        if last and min(last) < _SAME_LENGTH * max(last)
    ]
    if uneven:
        yield (
            f"Runs differ in length on {listed(uneven, 4)}. So final scores come from unequal "
            "budgets. The area ends where half of a task's runs have stopped, and those that "
            "stopped sooner keep their last return."
        )
    spans = study.spans.items()
    if thinned := [
        f"{task} ({len(span.sparsest)} points)"
        for task, span in spans
        if any(map(span.thins, study.curves(task)))
    ]:
        yield (
            f"Some curves have far more points than others on {listed(thinned, 4)}, so the area "
            "reads them at the steps of the sparsest."
        )
    if late := [f"{t} (step {s.first:,.0f})" for t, s in spans if s.first > _LATE * s.last]:
        yield f"The area misses early training on {listed(late, 4)}: a curve begins only there."
    if apart := [task for task, last in ends.items() if last and task not in study.spans]:
        yield f"The curves of {listed(apart)} share no range of steps, so they give no area."
    bare = [run.method for run in study.results if run.status == "done" and not curves_of([run])]
    if bare and study.spans:
        yield (
            f"The area leaves out {counted(len(bare), 'finished run')} with no curve, of "
            f"{listed(dict.fromkeys(bare))}."
        )
