"""The live view of a run. It draws from its own thread, so the loop only hands it each row."""

import locale
import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import pairwise
from statistics import fmean

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rlkit.run.resources import Moment
from rlkit.run.stats import Stats

_RECENT = 10.0  # the seconds that the speed and the split of time are taken over
_MOST_POINTS = 256
_LABEL, _GAP, _DRAWING = 8, "  ", 24  # the labels' column, and the widest bar or sparkline
_SHARES = {"env": "env_share", "acting": "act_share", "learning": "learn_share"}


class View:
    """The lines that describe a `train` call, for any width."""

    def __init__(self, title: str, target: int, stats: Stats, now: Callable[[], Moment]) -> None:
        self._title, self._target, self._stats, self._now = title, target, stats, now
        self.running = False  # whether it is on show, with time left to estimate
        self._start = now()
        self._marks = deque([self._start])
        self._span: tuple[Moment, Moment] | None = None
        self._row: Mapping[str, float] = {}
        self._evaluation: Mapping[str, float] = {}
        self._returns, self._evaluations = _History(), _History()

    def add(self, row: Mapping[str, float], moment: Moment) -> None:
        """Takes a row of metrics, and the moment at which it was made."""
        marks, self._row = self._marks, row
        while len(marks) > 1 and moment.time - marks[1].time > _RECENT:
            marks.popleft()
        if moment.steps > marks[0].steps:
            self._span = marks[0], moment
        marks.append(moment)
        if "episode_return" in row:
            self._returns.add(row["episode_return"])
        if "eval_return" in row:
            self._evaluation = row
            self._evaluations.add(row["eval_return"])

    def draw(self, width: int, plain: bool) -> Text:
        """With `plain`, in ASCII. A line that is too long leaves out its last figures."""
        now = self._now()
        earlier, later = self._span or (self._start, now)
        rates, room = later.since(earlier), width - _LABEL
        title = self._title.encode("ascii", "replace").decode() if plain else self._title
        lines = {
            "steps": self._progress(now.steps, rates["steps_per_second"], room, plain),
            "return": self._training(room, plain),
            "eval": self._evaluating(room, plain),
            "losses": self._losses(),
            "speed": self._costs(rates["steps_per_second"]),
            "time": _split(rates) if later.steps > earlier.steps else [],
        }
        text = Text(no_wrap=True, overflow="crop")
        text.append(set_cell_size(title, width).rstrip(), "bold")
        for label, figures in lines.items():
            for line in _wrapped(figures, room)[: 2 if label in ("losses", "time") else 1]:
                text.append("\n" + label.ljust(_LABEL), "dim").append(line)
                label = ""
        return text

    def _progress(self, steps: int, speed: float, room: int, plain: bool) -> list[str]:
        done, total = steps - self._start.steps, self._target - self._start.steps
        fraction = done / total if total else 1.0
        count = f"{steps:,}/{self._target:,}"
        figures = [count.rjust(2 * len(f"{self._target:,}") + 1), f"{int(100 * fraction):>3}%"]
        if len(figures[0]) > room:
            return figures[1:]
        left = round((total - done) / speed) if speed and self.running else None
        after = [] if left is None else [f"{timedelta(seconds=min(left, 10**9))} left"]
        if (size := _drawing(room, [*figures, "00:00:00 left"])) > 0:
            full, empty = "#-" if plain else "█░"
            figures.append((full * int(size * fraction)).ljust(size, empty))
        return figures + after

    def _training(self, room: int, plain: bool) -> list[str]:
        if (recent := self._stats.recent_return()) is None:
            return []
        figures = _charted(recent, self._returns, room, plain)
        if (success := self._row.get("success_rate")) is not None:
            figures.append(f"success {success:.0%}")
        return [*figures, f"{self._stats.episodes:,} episodes"]

    def _evaluating(self, room: int, plain: bool) -> list[str]:
        if not (row := self._evaluation):
            return []
        figures = _charted(row["eval_return"], self._evaluations, room, plain)
        if (success := row.get("eval_success_rate")) is not None:
            figures.append(f"success {success:.0%}")
        return [*figures, f"at step {row['steps']:,}"]

    def _losses(self) -> list[str]:
        row = self._row
        names = [name for name in row if name.endswith("loss")]
        names += [name for name in ("entropy", "approx_kl") if name in row]
        return [f"{name.removesuffix('_loss')} {_number(row[name])}" for name in names]

    def _costs(self, speed: float) -> list[str]:
        figures = [f"{speed:,.0f} steps/s" if speed >= 10 else f"{speed:.2g} steps/s"]
        if (memory := self._row.get("memory_mb")) is not None:
            figures.append(f"{memory:,.0f} MB")
        return figures


class _History:
    """A series of any length in bounded memory: evenly spaced points, and the latest."""

    def __init__(self) -> None:
        self.points: list[float] = []
        self._seen, self._stride = 0, 1

    def add(self, value: float) -> None:
        if not math.isfinite(value):
            return
        if self._seen % self._stride:
            self.points[-1] = value
        else:
            if len(self.points) == _MOST_POINTS:
                self.points, self._stride = self.points[1::2], 2 * self._stride
            self.points.append(value)
        self._seen += 1


@contextmanager
def showing(view: View, show: bool | None) -> Iterator[None]:
    """Draws on standard error. With `show` None, only if that is a terminal.

    Anything else gets the last state alone, with no control codes.
    """
    console = Console(stderr=True, force_terminal=None if _is_terminal(sys.stderr) else False)
    if not (console.is_terminal if show is None else show):
        yield
        return
    # In the C locale Python writes UTF-8, whatever the terminal reads.
    plain = not console.encoding.startswith("utf") or (
        os.name == "posix" and not locale.getencoding().lower().startswith("utf")
    )
    view.running = True
    with Live(
        console=console,
        get_renderable=lambda: view.draw(console.width, plain),
        auto_refresh=console.is_terminal or console.is_jupyter,
        refresh_per_second=2,
        vertical_overflow="crop",
        redirect_stdout=_is_terminal(sys.stdout),  # or piped output would move to standard error
    ):
        try:
            yield
        finally:
            view.running = False
    if not (console.is_terminal or console.is_jupyter):
        console.line()


def sparkline(values: Sequence[float], width: int, plain: bool) -> str:
    """At most `width` marks, from the lowest value to the highest. Each is a mean of neighbours."""
    count, ramp = min(len(values), width), "_.-=*#" if plain else "▁▂▃▄▅▆▇█"
    edges = [len(values) * i // count for i in range(count + 1)]
    means = [fmean(values[start:stop]) for start, stop in pairwise(edges)]
    low, spread = min(means), max(means) - min(means) or 1.0
    return "".join(ramp[round((mean - low) / spread * (len(ramp) - 1))] for mean in means)


def _charted(value: float, history: _History, room: int, plain: bool) -> list[str]:
    figures, points = [_number(value).ljust(7)], list(history.points)
    if len(points) > 1 and (size := _drawing(room, figures)) > 0:
        figures.append(sparkline(points, size, plain))
    return figures


def _split(rates: Mapping[str, float]) -> list[str]:
    shares = {label: min(max(rates[key], 0.0), 1.0) for label, key in _SHARES.items()}
    shares["other"] = max(1 - sum(shares.values()), 0.0)
    return [f"{label} {share:.0%}" for label, share in shares.items()]


def _drawing(room: int, figures: list[str]) -> int:
    """The width left for a bar or a sparkline, or 0 if it is too little to show anything."""
    size = min(room - sum(len(figure + _GAP) for figure in figures), _DRAWING)
    return size if size >= 5 else 0


def _wrapped(figures: list[str], room: int) -> list[str]:
    """Lines of whole figures, since a number that is cut short would read as another."""
    lines: list[str] = []
    for figure in figures:
        if lines and cell_len(joined := lines[-1] + _GAP + figure) <= room:
            lines[-1] = joined
        elif cell_len(figure.rstrip()) <= room:
            lines.append(figure)
    return [line.rstrip() for line in lines]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def _is_terminal(stream: object) -> bool:
    """Unlike rich's test, this is not swayed by FORCE_COLOR."""
    try:
        return bool(stream.isatty())  # type: ignore[attr-defined]
    except (AttributeError, ValueError):  # there is none, or it is closed
        return False
