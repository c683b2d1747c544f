"""Shows how far a benchmark is, on standard error."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlkit.benchmark.pool import Pool
from rlkit.benchmark.trial import Trial
from rlkit.evaluation import Run
from rlkit.run.documents import parse_object
from rlkit.run.metrics_file import METRICS


class Progress:
    """A line for each run that ends and, on a terminal, a bar for each that goes on."""

    def __init__(self, show: bool | None, todo: Sequence[tuple[Trial, Path]], pool: Pool) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._show = self._console.is_terminal if show is None else show
        self._todo, self._pool = todo, pool
        self._ended = self._failed = 0
        self._began = time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        if not (self._show and self._todo and self._console.is_terminal):
            yield
            return
        with Live(
            console=self._console,
            get_renderable=self._draw,
            refresh_per_second=2,
            transient=True,
            redirect_stdout=False,
        ):
            yield

    def ended(self, run: Run) -> None:
        self._ended += 1
        self._failed += run.status == "failed"
        if self._show:
            outcome = f"FAILED. {run.error}" if run.score is None else f"{run.score:.6g}"
            line = f"[{self._ended}/{len(self._todo)}] {run}: {outcome}"
            self._console.print(Text(line), soft_wrap=True)

    def _draw(self) -> Table:
        table, done = Table.grid(padding=(0, 1)), float(self._ended)
        for index in list(self._pool.running):
            trial, folder = self._todo[index]
            steps = min(_steps_in(folder), trial.steps)
            done += steps / max(trial.steps, 1)
            name = Text(f"{trial.method} on {trial.task}, seed {trial.seed}", no_wrap=True)
            table.add_row(name, ProgressBar(trial.steps, steps, width=16), f"{steps:,} steps")
        figures = [f"{self._ended} of {len(self._todo)}"]
        figures += [f"{self._failed} failed"] * bool(self._failed)
        if self._ended:
            left = (time.monotonic() - self._began) * (len(self._todo) / done - 1)
            figures.append(f"about {timedelta(seconds=round(left))} left")
        bar = ProgressBar(len(self._todo), done, width=16)
        table.add_row(Text("Runs", "bold"), bar, ", ".join(figures))
        return table


def _steps_in(folder: Path) -> int:
    """From the last whole row of a run's metrics."""
    with suppress(OSError, ValueError, LookupError), (folder / METRICS).open("rb") as file:
        file.seek(max(file.seek(0, 2) - 16_384, 0))
        return int(parse_object(file.read().split(b"\n")[-2])["steps"])
    return 0
