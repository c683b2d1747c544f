"""The progress bar. It reads the counters from its own thread, and so costs the loop nothing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from rlkit.common.module import Clock
from rlkit.run.stats import Stats


@contextmanager
def progress_bar(
    show: bool | None, title: str, clock: Clock, target: int, stats: Stats
) -> Iterator[None]:
    """Draws on standard error. With `show` None, only if that is a terminal."""
    console = Console(stderr=True)
    if not (console.is_terminal if show is None else show):
        yield
        return
    start, began = clock.steps, time.monotonic()

    def draw() -> Table:
        speed = (clock.steps - start) / max(time.monotonic() - began, 1e-9)
        figures = [f"{clock.steps:,}/{target:,}", f"{speed:,.0f} steps/s"]
        if (recent := stats.recent_return()) is not None:
            figures.append(
                f"return {recent:,.4g}" if abs(recent) < 1e3 else f"return {recent:,.0f}"
            )
        if speed and clock.steps < target:
            figures.append(f"{timedelta(seconds=round((target - clock.steps) / speed))} left")
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(max(target - start, 1), clock.steps - start, width=16)
        line.add_row(Text(title, "bold"), bar, " · ".join(figures))
        return line

    with Live(
        console=console,
        get_renderable=draw,
        refresh_per_second=4,
        redirect_stdout=Console().is_terminal,  # or piped output would move to standard error
    ):
        yield
