"""The tables and the plots of echorl.py's results.

python hub/benchmarks/echorl_report.py [--results FILE] [--plots FOLDER]
"""

import argparse
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from echorl import best_setting
from echorl_tasks import ARMS, CONTROLS, FINAL_SEEDS, TASKS
from experiments import RESULTS, Row, mean, saving, select
from matplotlib.figure import Figure

from rlkit.benchmark import read_rows

COLOURS = dict(zip(ARMS, ("C3", "C1", "C6", "C5", "C7", "C0", "C2"), strict=True))
Runs = dict[str, list[Row]]  # of one task, for each contender


def column(runs: list[Row], name: str) -> list[float]:
    return [row[name] for row in runs]


def print_table(task: str, arms: Runs) -> None:
    """A run that is not solved counts as its budget, so a mean that has one is a lower bound."""
    best = min(CONTROLS, key=lambda arm: fmean(column(arms[arm], "steps")))
    print(f"\n{task}\n")
    print(
        f"| Contender | Setting | Solved | Steps, thousands | Seconds | Fewer steps than {best} |"
    )
    print("|---|---|---|---|---|---|")
    for arm, runs in arms.items():
        steps, solved = column(runs, "steps"), sum(column(runs, "solved"))
        setting = ", ".join(f"{name}={value:g}" for name, value in runs[0]["setting"].items())
        cells = [arm, setting or "defaults", f"{solved} of {len(runs)}"]
        if solved:
            bound = "≥ " * (solved < len(runs))
            thousands, seconds = np.divide(mean(steps), 1000), mean(column(runs, "seconds"))
            cells.append(bound + "{:.1f} ({:.1f} to {:.1f})".format(*np.maximum(thousands, 0)))
            cells.append(bound + "{:.1f} ({:.1f} to {:.1f})".format(*np.maximum(seconds, 0)))
            gain = "{:.0%} ({:.0%} to {:.0%})".format(*saving(steps, column(arms[best], "steps")))
            cells.append(gain * (arm != best))
        else:
            last = fmean(curve[-1] for curve in column(runs, "curve"))
            cells += [f"ends at a return of {last:.3g}", "", ""]
        print("|", " | ".join(cells), "|")


def draw_curves(axes: Any, task: str, arms: Runs) -> None:
    """The mean over seeds. A run that has stopped keeps its last return."""
    solved = [row["steps"] for runs in arms.values() for row in runs if row["solved"]]
    end = min(1.2 * np.percentile(solved, 90), TASKS[task].budget) if solved else TASKS[task].budget
    steps = np.linspace(0, end, 200)
    for arm, runs in arms.items():
        curves = column(runs, "curve")
        curves = [np.interp(steps / TASKS[task].every - 1, range(len(c)), c) for c in curves]
        style = "--" if arm in CONTROLS else "-"
        axes.plot(steps / 1000, np.mean(curves, 0), style, color=COLOURS[arm], label=arm)
    axes.axhline(TASKS[task].threshold, color="black", linewidth=0.5)
    axes.set(title=task, xlabel="steps, thousands", ylabel="return")


def draw_steps(axes: Any, task: str, arms: Runs) -> None:
    """Each seed, with the mean and its interval. A cross is a run that used up its budget."""
    for place, (arm, runs) in enumerate(arms.items()):
        middle, low, high = np.divide(mean(column(runs, "steps")), 1000)
        axes.plot(
            [max(low, middle / 4), high],
            [place, place],
            color=COLOURS[arm],
            linewidth=7,
            alpha=0.35,
        )
        axes.plot(middle, place, "|", color="black", markersize=10)
        for row in runs:
            axes.plot(row["steps"] / 1000, place, "." if row["solved"] else "x", color=COLOURS[arm])
    axes.set_yticks(range(len(arms)), list(arms))
    axes.invert_yaxis()
    axes.set(title=task, xscale="log", xlabel="steps to the threshold, thousands")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:g}"[0] in "25" else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--results", type=Path, default=RESULTS / "echorl.jsonl")
    parser.add_argument("--plots", type=Path, default=RESULTS.parent.parent / "docs" / "plots")
    args = parser.parse_args()
    rows = read_rows(args.results)
    finals = [row for row in rows if row["seed"] in FINAL_SEEDS]
    tasks = {
        task: {
            arm: select(finals, task=task, arm=arm, setting=best_setting(rows, task, arm))
            for arm in ARMS
        }
        for task in TASKS
        if all(len(select(finals, task=task, arm=arm)) > 1 for arm in ARMS)
    }
    for task, arms in tasks.items():
        print_table(task, arms)
    args.plots.mkdir(parents=True, exist_ok=True)
    for name, draw in (("curves", draw_curves), ("steps", draw_steps)):
        figure = Figure((10, 3.2 * -(-len(tasks) // 2)), layout="constrained")
        for place, (task, arms) in enumerate(tasks.items(), 1):
            draw(figure.add_subplot(-(-len(tasks) // 2), 2, place), task, arms)
        if draw is draw_curves:
            lines = figure.axes[0].get_legend_handles_labels()
            figure.legend(*lines, loc="outside lower center", ncols=len(ARMS), frameon=False)
        figure.savefig(args.plots / f"echorl-{name}.png", dpi=100)


if __name__ == "__main__":
    main()
