from dataclasses import replace

from rlkit.evaluation import Curve, Results, Run
from rlkit.report.findings import compare
from rlkit.report.study import Study

LOW, HIGH = [1, 2, 3, 4, 5], [11, 12, 13, 14, 15]
AWKWARD = [
    "_base $\\frac$",
    '"><img src=x id=planted><script>alert(1)</script>',
    "=1+1",
    "[λ] 100% & #~^{}|`\x1b[2J\n",
    "W" * 150,
]


def table(scores):
    """From method to task to scores, where None is a run that failed."""
    return Results(
        Run(method, task, seed, score)
        if score is not None
        else Run(method, task, seed, status="failed", error=f"NaN in seed {seed}")
        for method, tasks in scores.items()
        for task, own in tasks.items()
        for seed, score in enumerate(own)
    )


def with_curves(results):
    return Results(
        replace(run, curve=Curve((0, 500, 1000), (0, run.score / 2, run.score)))
        if run.status == "done"
        else run
        for run in results
    )


def awkward():
    tasks = ["-x/../y", "<b id=planted>" + "日" * 90]
    runs = with_curves(
        table({m: {t: [i - 9, i, i + 9] for t in tasks} for i, m in enumerate(AWKWARD)})
    )
    runs = [replace(r, config={AWKWARD[1]: r.method}, steps_per_second=100.0) for r in runs]
    error = "</pre>\n<i id=planted>" + "x" * 300
    runs.append(Run("=1+1", tasks[0], "@<i id=planted>", status="failed", error=error))
    runs.append(Run("=1+1", tasks[0], -1, status="unfinished"))
    return Results(runs, "</title><h1 id=planted>", ["<iframe id=planted> {{ 7 * 7 }}"])


def outcomes(results, baseline=None, reference=None):
    findings = compare(Study(results, baseline, reference))
    return {(each.method, each.measure.key): each.outcome for each in findings}
