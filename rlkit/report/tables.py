"""The report's tables, for the page, as CSV and as LaTeX."""

import csv
import io
import json
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit.common.wording import counted
from rlkit.evaluation import Estimate, Run
from rlkit.report.findings import Finding
from rlkit.report.study import STATISTICS, Measure, MeasureKey, Span, Study
from rlkit.report.text import (
    decimals,
    for_latex,
    for_spreadsheet,
    interval,
    listed,
    number,
    p_value,
    ranged,
)

_NONE = "–"
_LONGEST_LATEX_NAME = 28


@dataclass(frozen=True)
class Cell:
    text: str
    small: str = ""  # set after it, or under it
    style: str = ""  # a class on the page
    method: bool = False  # the text is a method's name, and gets its colour


@dataclass(frozen=True)
class Table:
    head: list[Cell]
    rows: list[list[Cell]]
    caption: str
    numeric: bool = True


def scale_of(study: Study, measure: Measure) -> str:
    """As in "Normalised final score on 2 tasks, with 5 runs per method and task"."""
    counts = [len(runs) for tasks in measure.block.values() for runs in tasks.values()]
    name = f"Normalised {measure.name}" if study.is_normalized else measure.name.capitalize()
    if len(measure.tasks) == 1:
        return f"{name} on {measure.tasks[0]}, with {ranged(counts, 'run')} per method"
    return f"{name} on {len(measure.tasks)} tasks, with {ranged(counts, 'run')} per method and task"


def aggregates(study: Study, measure: Measure, findings: list[Finding]) -> Table:
    found = {f.method: f for f in findings if f.measure is measure and f.pairs}
    places = _places(measure)
    rows = []
    for method in study.methods:
        own = measure.aggregates.get(method)
        row = [_estimate(own[key], places) if own else Cell(_NONE) for key in STATISTICS]
        if found:
            row.append(_estimate(found[method].improvement, 2) if method in found else Cell(_NONE))
        rows.append([Cell(method, method=True), *row])
    head = ["Method", *STATISTICS.values(), *["P(improvement)"] * bool(found)]
    caption = f"{scale_of(study, measure)}."
    caption += " Each task is scaled by its own range in these results." * study.has_own_scale
    if any(cell.small for row in rows for cell in row):
        caption += " Brackets hold 95% stratified bootstrap intervals."
    caption += f" The optimality gap is the mean shortfall from {measure.target:.4g}"
    caption += "." if study.is_normalized else ", the best final score."
    if found:
        caption += f" The probability of improvement is over {study.baseline}"
        same = all(list(finding.pairs) == measure.tasks for finding in found.values())
        caption += "." if same else ", on all the tasks that both have."
    if left := [method for method in study.methods if method not in measure.block]:
        caption += f" Scores on some tasks are missing for {listed(left)}."
    if lost := sum(run.status != "done" for run in study.results):
        caption += f" This leaves out {counted(lost, 'run')} that failed or did not finish."
    return Table([Cell(text) for text in head], rows, caption)


def comparisons(study: Study, measure: Measure, findings: list[Finding]) -> Table:
    own = [finding for finding in findings if finding.measure is measure]
    rows = []
    for finding in own:
        style = "outcome " + finding.outcome.replace(" ", "-")
        split = "tasks disagree" * (finding.disagree and finding.outcome != "mixed")
        row = [Cell(finding.method, method=True), Cell(finding.outcome, split, style)]
        if finding.pairs:
            ahead, behind = len(finding.tasks_led(1)), len(finding.tasks_led(-1))
            row += [
                _estimate(finding.difference, difference_places(study, finding), sign=True),
                _estimate(finding.improvement, 2),
                Cell(p_value(finding.p)),
                Cell(f"{ahead} / {len(finding.pairs) - ahead - behind} / {behind}"),
            ]
        rows.append(row + [Cell(_NONE)] * (6 - len(row)))
    head = ("Method", "Finding", "IQM difference", "P(improvement)", "Adjusted p")
    tests = counted(sum(bool(finding.pairs) for finding in findings), "test")
    caption = (
        f"Each method against {study.baseline}, on the tasks that both have. The p is adjusted "
        f"for the report's {tests}; the intervals are not."
    )
    return Table([*map(Cell, head), Cell("Tasks", "won/tied/lost")], rows, caption)


def difference_places(study: Study, finding: Finding) -> int:
    places = decimals(value for value in finding.difference if not math.isnan(value))
    return 3 if study.is_normalized and places <= 4 else places


def per_task(study: Study, key: MeasureKey) -> Table:
    measure = study.final if key == "final" else study.area
    rows = []
    for task in study.tasks if key == "final" else study.spans:
        runs = {method: study.raw[method].get(task, []) for method in study.methods}
        values = {m: _present(study.value(run, key) for run in runs[m]) for m in study.methods}
        places = decimals(value for own in values.values() for value in own)
        means = {m: np.mean(has[task]) for m, has in measure.known.items() if task in has}
        best = [method for method in means if means[method] == max(means.values())]
        row = [Cell(task, "" if key == "final" else _span(study.spans[task]))]
        for method, own in values.items():
            text = number(statistics.fmean(own), places) if own else _NONE
            text += f" ± {number(statistics.stdev(own), places)}" if len(own) > 1 else ""
            count = f"{len(own)} of " * (len(own) < len(runs[method]))
            count = count + counted(len(runs[method]), "run") if runs[method] else "not run"
            row.append(Cell(text, count, "best" * (method in best and len(best) < len(means))))
        rows.append(row)
    caption = (
        f"The {measure.name} in each task's own units: mean ± standard deviation over runs. "
        "Bold marks the best mean, and is no test."
    )
    return Table(_by_method(study), rows, caption)


def throughput(study: Study) -> Table | None:
    def cell(runs: list[Run]) -> Cell:
        speeds = _present(run.steps_per_second for run in runs)
        if not speeds:
            return Cell(_NONE)
        low, middle, high = (
            number(pick(speeds), decimals(speeds)) for pick in (min, statistics.median, max)
        )
        return Cell(middle, f"{low} to {high}" * (len(speeds) > 1))

    if not _present(run.steps_per_second for run in study.results):
        return None
    rows = [
        [Cell(task), *(cell(study.raw[method].get(task, [])) for method in study.methods)]
        for task in study.tasks
    ]
    caption = (
        "Steps a second: the median and the range over runs. It depends on the machine's load."
    )
    return Table(_by_method(study), rows, caption)


def config_differences(study: Study) -> Table | None:
    """Task by task, since a recipe may set a method up differently for each."""
    settings = {
        method: {task: own for task, runs in tasks.items() if (own := _settings(runs))}
        for method, tasks in study.raw.items()
    }
    base = next((m for m in (study.baseline, *study.methods) if settings[m]), None)
    if base is None or len(study.methods) == 1:
        return None
    rows, unknown, same = [], list[str](), list[str]()
    for method in (method for method in study.methods if method != base):
        shared = [task for task in settings[method] if task in settings[base]]
        changes: dict[tuple[str, str, str], list[str]] = {}
        for task in shared:
            own, other = settings[method][task], settings[base][task]
            for key in sorted(own.keys() | other.keys()):
                if own.get(key) != other.get(key):
                    change = (key, own.get(key, _NONE), other.get(key, _NONE))
                    changes.setdefault(change, []).append(task)
        for place, (change, tasks) in enumerate(sorted(changes.items(), key=lambda c: c[0][0])):
            where = "all" if tasks == shared else listed(tasks, 4)
            name = Cell("", style="again") if place else Cell(method, method=True)
            rows.append([name, *(Cell(text, style="code") for text in change), Cell(where)])
        if not changes:
            (same if shared else unknown).append(method)
    caption = f"The settings that differ from those of {base}. A dash is a setting that is not set."
    caption = caption if rows else ""
    if same:
        caption += f" Nothing in the config of {listed(same, 30)} differs from {base}."
    if unknown:
        caption += f" There is no config to compare for {listed(unknown, 30)}."
    head = [*map(Cell, ("Method", "Setting", "Its value")), Cell(base, method=True), Cell("Tasks")]
    return Table(head, rows, caption.strip(), numeric=False)


def scores_csv(study: Study) -> bytes:
    head = "method task seed status score normalized_score area steps_per_second error"
    rows = (
        (
            *(run.method, run.task, run.seed, run.status, run.score),
            scaled.score if study.is_normalized else None,
            *(study.value(run, "area"), run.steps_per_second, run.error),
        )
        for run, scaled in zip(study.results, study.scaled_results, strict=True)
    )
    return _csv(head, rows)


def aggregates_csv(study: Study) -> bytes:
    rows = (
        (method, measure.key, statistic, *estimate)
        for measure in study.measures
        for method, estimates in measure.aggregates.items()
        for statistic, estimate in estimates.items()
    )
    return _csv("method measure statistic value low high", rows)


def as_latex(table: Table) -> bytes:
    def cell(cell: Cell) -> str:
        small = cell.small.replace("−", "$-$")
        return for_latex(cell.text) + (rf" {{\scriptsize {small}}}" if small else "")

    long = any(len(row[0].text) > _LONGEST_LATEX_NAME for row in table.rows)
    head, *rows = (" & ".join(map(cell, row)) + r" \\" for row in (table.head, *table.rows))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[t]",
        r"\centering",
        rf"\caption{{{for_latex(table.caption)}}}",
        r"\label{tab:results}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'p{5cm}' if long else 'l'}{'c' * (len(table.head) - 1)}}}",
        *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "".join(f"{line}\n" for line in lines).encode()


def _csv(head: str, rows: Iterable[Sequence[Any]]) -> bytes:
    """Text is quoted, so that it stays one cell where a spreadsheet splits at semicolons."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return for_spreadsheet(value)
        value = value.item() if isinstance(value, np.generic) else value
        return None if isinstance(value, float) and math.isnan(value) else value

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([head.split(), *(map(cell, row) for row in rows)])
    return text.getvalue().encode("utf-8-sig")


def _places(measure: Measure) -> int:
    """One more than usual if that would show different IQMs as the same."""
    places = decimals(own[key].value for own in measure.aggregates.values() for key in STATISTICS)
    iqms = [own["iqm"].value for own in measure.aggregates.values()]
    return places + (0 < max(iqms) - min(iqms) < 5 * 10**-places)


def _estimate(estimate: Estimate, places: int, sign: bool = False) -> Cell:
    return Cell(number(estimate.value, places, sign), interval(estimate, places, sign))


def _present(values: Iterable[float | None]) -> list[float]:
    return [float(value) for value in values if value is not None and math.isfinite(value)]


def _span(span: Span) -> str:
    return f"steps {span.first:,.0f} to {span.last:,.0f}"


def _by_method(study: Study) -> list[Cell]:
    return [Cell("Task"), *(Cell(method, method=True) for method in study.methods)]


def _settings(runs: list[Run]) -> dict[str, str]:
    """As text. A setting that varies among the runs has all of its values."""

    def shown(run: Run, key: str) -> str:
        if key not in run.config:
            return _NONE
        value = run.config[key]
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
            value = int(value)
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)

    runs = [run for run in runs if run.config]
    keys = {key for run in runs for key in run.config}
    return {key: " or ".join(sorted({shown(run, key) for run in runs})) for key in keys}
