"""What limits a verdict, in plain sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rlkit.common.wording import counted
from rlkit.evaluation.bootstrap import ENOUGH_RUNS
from rlkit.evaluation.results import CAUTION
from rlkit.report.findings import CLAIMS, Finding
from rlkit.report.permutation import concordance
from rlkit.report.study import Study, curves_of
from rlkit.report.text import listed, ranged

_VARIED = 5  # different returns in a curve, from which two that are equal are no accident
_ALIKE = 0.01  # the p at which seeds count as ranking alike across tasks
_SAME_LENGTH = 0.9  # the shortest curve's share of the longest
_LATE = 0.25  # of an area's last step, after which its start is remarked on


def cautions(study: Study, findings: list[Finding]) -> Iterator[str]:
    yield from (
        note.removeprefix(CAUTION) for note in study.results.notes if note.startswith(CAUTION)
    )
    yield from _unlike_scores(study)
    yield from _dependent_runs(study, findings)
    yield from _missing_runs(study, findings)
    yield from _gaps(study)
    yield from _few_seeds(study)
    yield from _saturation(study)
    yield from _curves(study)
    if any(
        f.outcome == "no evidence" and f.difference.low * f.difference.high > 0 for f in findings
    ):
        yield (
            "An interval that leaves out zero is not enough: it is too narrow with few runs, and "
            "makes no allowance for the number of comparisons."
        )
    if study.has_own_scale and study.final.block:
        yield (
            "Each task is scaled by its own range in these results, so a difference may be small "
            "in the task's units. A reference gives a fixed scale."
        )
    if len(study.rivals) > 1 and any(finding.pairs for finding in findings):
        yield f"Each method is tested against {study.baseline}, not against the others."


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
