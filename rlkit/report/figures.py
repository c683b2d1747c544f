"""The figures, each as wide as a paper's text or one of its two columns."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from rlkit.evaluation import Band, Curve, Estimate, Performance, sample_efficiency
from rlkit.report.findings import Finding
from rlkit.report.look import INK, Lettering, inches, looks
from rlkit.report.study import STATISTICS, Measure, Study, curves_of, few_runs_allowed
from rlkit.report.tables import scale_of

FULL, COLUMN, DPI = 6.75, 3.25, 300  # inches, and dots in one
_MOST_BANDS = 7  # methods. With more, bands would hide the lines.
_PANELS = 12  # tasks in a figure
_POINTS, _MOST_POINTS = 50, 100  # on the curve of all tasks, and on that of one
_BAND_RESAMPLES = 2_000


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    png: bytes
    pdf: bytes
    size: tuple[float, float]  # in inches


class Painter:
    def __init__(self, study: Study, findings: list[Finding]) -> None:
        self.study, self.findings = study, findings
        self.looks = looks(study.methods, study.baseline)
        self.lettering = Lettering([*study.methods, *study.tasks])
        self.labels = self.lettering.labels(study.methods, 30, lines=3)
        self.has_bands = len(study.methods) <= _MOST_BANDS
        self.resamples = _BAND_RESAMPLES if self.has_bands else 2

    def pictures(self) -> dict[str, Picture]:
        """Those that the results allow, by name."""
        with self.lettering.in_use(), few_runs_allowed():
            made = [*self._task_curves(), *self._overall_curve(), *self._profiles()]
            for measure in self.study.measures:
                made += [*self._intervals(measure), *self._improvement(measure)]
        return {picture.name: picture for picture in made}

    def _task_curves(self) -> Iterator[Picture]:
        study = self.study
        tasks = [task for task in study.tasks if study.curves(task)]
        pages = [tasks[start : start + _PANELS] for start in range(0, len(tasks), _PANELS)]
        columns = 2 if len(tasks) == 4 else min(len(tasks), 3)
        titles = self.lettering.labels(tasks, 26 if columns == 3 else 40)
        for place, page in enumerate(pages, 1):
            rows = math.ceil(len(page) / columns)
            methods = [m for m in study.methods if any(study.curves(task, m) for task in page)]
            height = rows * (1.75 if rows > 1 else 2.1) + 0.2
            figure = self._with_legend(methods, height, narrow=columns == 1)
            held = False
            for index, task in enumerate(page):
                axes = figure.add_subplot(rows, columns, index + 1)
                for method in methods:
                    held |= self._runs(axes, method, study.curves(task, method))
                room = (figure.get_figwidth() / columns - 0.55) / max(inches(titles[task], 8.5), 1)
                axes.set_title(titles[task], fontsize=8.5 * min(room, 1))
                axes.set_ylabel("Return" * (index % columns == 0))
                axes.set_xlabel("Steps" * (index + columns >= len(page)))
                _count_steps(axes)
            caption = f"The mean return of finished runs{self._bands(figure)}."
            caption += " A run that stopped early keeps its last return." * held
            yield _picture(figure, "curves" + f"-{place}" * (len(pages) > 1), caption)

    def _runs(self, axes: Axes, method: str, curves: list[Curve]) -> bool:
        """Draws one method on one task, and says whether any run stopped well before the rest."""
        if not curves:
            return False
        first, ends = max(c.steps[0] for c in curves), [c.steps[-1] for c in curves]
        x = np.unique(np.concatenate([curve.steps for curve in curves]))
        x = x[x >= first]
        x = x if len(x) <= _MOST_POINTS else np.linspace(first, max(ends), _MOST_POINTS)
        runs = [Curve(x, np.interp(x, curve.steps, curve.returns)) for curve in curves]
        if self.has_bands:
            band = sample_efficiency({"": runs}, steps=x, statistic="mean")
        else:
            band = Band(x, np.mean([run.returns for run in runs], 0), x * np.nan, x * np.nan)
        self._line(axes, method, band)
        return min(ends) < 0.98 * max(ends)

    def _overall_curve(self) -> Iterator[Picture]:
        study, measure = self.study, self.study.area
        if len(measure.tasks) < 2:
            return
        spans = np.array([study.spans[task][:2] for task in measure.tasks])
        first, last = spans[:, 0].max(), spans[:, 1].min()
        in_steps = first < last and last >= 0.95 * spans[:, 1].max()
        units = {task: 1.0 if in_steps else study.spans[task].last for task in measure.tasks}
        if min(units.values()) <= 0:
            return
        figure = self._with_legend(list(measure.block), 2.3, narrow=True)
        axes = figure.add_subplot()
        if not in_steps:
            first, last = (spans[:, 0] / spans[:, 1]).max(), 1.0
        x = np.linspace(first, last, _POINTS)
        for method in measure.block:
            curves = {
                task: [
                    Curve(x, np.interp(x * unit, curve.steps, curve.returns))
                    for curve in curves_of(study.scaled[method][task])
                ]
                for task, unit in units.items()
            }
            self._line(axes, method, sample_efficiency(curves, steps=x, resamples=self.resamples))
        axes.set_ylabel("IQM of normalised return")
        if in_steps:
            axes.set_xlabel("Steps")
            _count_steps(axes)
        else:
            axes.set_xlabel("Share of each task's steps")
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        caption = (
            f"Sample efficiency: the IQM over {len(units)} tasks{self._bands(figure)}. "
            "It covers the part of training that the areas of all tasks share."
        )
        yield _picture(figure, "efficiency", caption)

    def _profiles(self) -> Iterator[Picture]:
        block = self.study.final.block
        if not block:
            return
        scores = np.unique(np.concatenate([x for has in block.values() for x in has.values()]))
        margin = 0.04 * (np.ptp(scores) or abs(scores[0]) or 1)
        figure = self._with_legend(list(block), 2.3, narrow=True)
        axes = figure.add_subplot()
        for method, has in block.items():
            own = np.unique(np.concatenate(list(has.values())))
            own = own if own.size <= 400 else np.quantile(own, np.linspace(0, 1, 400))
            x = np.concatenate([[scores[0] - margin], own, [scores[-1] + margin]])
            self._line(axes, method, Performance(has, resamples=self.resamples).profile(x), True)
        name = "Normalised final score" if self.study.is_normalized else "Final score"
        axes.set(xlabel=f"{name} τ", ylabel="Share of runs above τ", ylim=(-0.03, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.margins(x=0)
        caption = f"Performance profiles{self._bands(figure)}. Higher is better."
        yield _picture(figure, "profiles", caption)

    def _intervals(self, measure: Measure) -> Iterator[Picture]:
        if not measure.block:
            return
        methods = list(measure.block)
        figure = Figure((FULL, 0.75 + self._rows_height(methods)), layout="constrained")
        panels = figure.subplots(1, len(STATISTICS), sharey=True)
        ticks = 2 if max(len(self.labels[method]) for method in methods) > 16 else 3
        for axes, (key, title) in zip(panels, STATISTICS.items(), strict=True):
            self._bars(axes, {method: measure.aggregates[method][key] for method in methods})
            axes.set_title(title + " ↓" * (key == "optimality_gap"))
            axes.xaxis.set_major_locator(MaxNLocator(ticks + 1, steps=[1, 2, 5, 10]))
        name = f"normalised {measure.name}" if self.study.is_normalized else measure.name
        figure.supxlabel(name.capitalize(), fontsize=8)
        caption = f"{scale_of(self.study, measure)}. {_bars_are(figure)}A lower gap is better."
        yield _picture(figure, _named("intervals", measure), caption)

    def _improvement(self, measure: Measure) -> Iterator[Picture]:
        found = {f.method: f.improvement for f in self.findings if f.measure is measure and f.pairs}
        if not found:
            return
        base = self.study.baseline
        wide = max(len(self.labels[method]) for method in (*found, base)) > 18
        size = FULL if wide else COLUMN, 0.6 + self._rows_height(list(found))
        figure = Figure(size, layout="constrained")
        axes = figure.add_subplot()
        axes.axvline(0.5, color=INK, lw=0.7, ls=(0, (3, 2)), zorder=1)
        self._bars(axes, found)
        over = "baseline" if "\n" in self.labels[base] else self.labels[base]
        axes.set(xlim=(-0.02, 1.02), xticks=np.linspace(0, 1, 5), xlabel=f"P(method > {over})")
        caption = (
            f"Probability of improvement: the chance that a run beats one of {base} in "
            f"{measure.name}, on a task drawn at random. {_bars_are(figure)}"
        )
        yield _picture(figure, _named("improvement", measure), caption.strip())

    def _line(self, axes: Axes, method: str, band: Band, stairs: bool = False) -> None:
        look = self.looks[method]
        if self.has_bands and not np.isnan(band.low).any():
            step: Literal["post"] | None = "post" if stairs else None
            axes.fill_between(
                band.x, band.low, band.high, color=look.color, alpha=0.14, lw=0, step=step
            )
        # Markers tell lines apart in grey. Each method has them at other places.
        every = max(len(band.x) // 5, 1)
        axes.plot(
            band.x,
            band.value,
            **look._asdict(),
            markevery=(self.study.methods.index(method) % every, every),
            drawstyle="steps-post" if stairs else "default",
            lw=1.3 if self.has_bands else 0.8,
            ms=3.4 if self.has_bands else 2.4,
            zorder=3 + (method == self.study.baseline and not self.has_bands),
        )

    def _bars(self, axes: Axes, estimates: dict[str, Estimate]) -> None:
        for row, (method, (value, low, high)) in enumerate(estimates.items()):
            color = self.looks[method].color
            if not math.isnan(low):
                axes.barh(row, high - low, 0.56, low, color=color, alpha=0.75, lw=0, zorder=2)
            tick = "black" if high > low else color
            axes.plot([value] * 2, [row - 0.34, row + 0.34], color=tick, zorder=3)
        axes.use_sticky_edges = False
        axes.margins(x=0.08)
        axes.set_yticks(range(len(estimates)), [self.labels[method] for method in estimates])
        axes.set_ylim(len(estimates) - 0.4, -0.6)
        axes.tick_params(axis="y", length=0, labelsize=7.5)
        axes.spines["left"].set_visible(False)
        axes.grid(False, axis="y")

    def _rows_height(self, methods: Sequence[str]) -> float:
        breaks = max(self.labels[method].count("\n") for method in methods)
        return len(methods) * max(0.22, 0.17 + 0.125 * breaks)

    def _with_legend(self, methods: Sequence[str], height: float, narrow: bool) -> Figure:
        """A figure that leaves `height` under its legend. It is narrow only if the legend fits."""
        lines = [self.labels[method].split("\n") for method in methods]
        entries = [0.5 + inches(self.labels[method], 7.5) for method in methods]
        narrow = narrow and len(methods) <= 3 * (COLUMN // max(entries))
        width = COLUMN if narrow else FULL
        fit = len(methods) if sum(entries) < width else max(width // max(entries), 1)
        rows = math.ceil(len(methods) / fit)
        height += rows * (0.06 + 0.115 * max(map(len, lines)))
        figure = Figure((width, height), layout="constrained")
        legend = figure.legend(
            [Line2D([], [], **self.looks[method]._asdict()) for method in methods],
            ["name"] * len(methods),  # a label that starts with "_" would be left out
            loc="outside upper center",
            ncols=math.ceil(len(methods) / rows),
            columnspacing=1.2,
            handlelength=2.2 if self.has_bands else 3,
            handletextpad=0.5,
        )
        for text, method in zip(legend.get_texts(), methods, strict=True):
            text.set_text(self.labels[method])
        return figure

    def _bands(self, figure: Figure) -> str:
        if not self.has_bands:
            return ", without intervals, since there are so many methods"
        drawn = any(axes.collections for axes in figure.axes)
        return ", with pointwise 95% bootstrap intervals" * drawn


def _bars_are(figure: Figure) -> str:
    return "Bars are 95% stratified bootstrap intervals. " * bool(figure.axes[0].patches)


def _count_steps(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))


def _named(name: str, measure: Measure) -> str:
    return name if measure.key == "final" else f"area-{name}"


def _picture(figure: Figure, name: str, caption: str) -> Picture:
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    figure.set_layout_engine("none")
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    width, height = figure.get_size_inches()
    return Picture(name, caption, png.getvalue(), pdf.getvalue(), (width, height))
