"""`rlkit data`: lists, downloads and verifies the text tasks' data sets."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TransferSpeedColumn

from rlkit.cli.output import note, typed_as
from rlkit.common.errors import ConfigError, DataError, suggest

if TYPE_CHECKING:
    from rlkit.language.tasks.data_sets import DataSet
    from rlkit.language.tasks.downloads import Report


def data(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="alfworld, arc, cruxeval or webshop."),
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            metavar="DIR",
            help="Holds the data sets. Default: RLKIT_DATA, or ~/.cache/rlkit/data.",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Download nothing, and fail unless they are whole.")
    ] = False,
) -> None:
    """List the text tasks' data sets, or download those named."""
    from rlkit.language.tasks.data import data_root
    from rlkit.language.tasks.data_sets import DATA_SETS

    for name in names or ():
        if name.lower() not in DATA_SETS:
            raise ConfigError(f"There is no data set {name!r}. {suggest(name, DATA_SETS)}")
    chosen = [DATA_SETS[name] for name in dict.fromkeys(map(str.lower, names or DATA_SETS))]
    root = data_root(folder).absolute()
    if names and not verify:
        for data_set in chosen:
            _download(data_set, root)
        if root != data_root().absolute():
            note(f"For tasks to find the data, set RLKIT_DATA={typed_as(root)}")
        return
    lacking = [data_set.name for data_set in chosen if not _show(data_set, root / data_set.name)]
    if verify and lacking:
        where = "" if folder is None else f" --dir {typed_as(root)}"
        raise DataError(
            f"Not whole: {', '.join(lacking)}. Run `rlkit data {' '.join(lacking)}{where}`."
        )


def _show(data_set: "DataSet", folder: Path) -> bool:
    """Prints a line about a data set, and returns whether it is whole."""
    flaw = data_set.flaw(folder)
    if flaw is None:
        _print_whole(data_set, folder)
    elif os.path.lexists(folder):
        _print(data_set, "incomplete", folder, flaw)
    else:
        _print(data_set, "missing", folder, f"Download it with `rlkit data {data_set.name}`.")
    return flaw is None


def _download(data_set: "DataSet", root: Path) -> None:
    from rlkit.language.tasks.downloads import install

    with _progress() as report:
        downloaded, earlier = install(data_set, root, report)
    if not downloaded:
        note(f"{data_set.name} is there already.")
    if earlier:
        note(f"The incomplete copy is now {typed_as(earlier)}. Delete it if you do not need it.")
    _print_whole(data_set, root / data_set.name)


def _print_whole(data_set: "DataSet", folder: Path) -> None:
    _print(data_set, "whole", folder, f"Checked by {data_set.checked_by}.")


def _print(data_set: "DataSet", state: str, folder: Path, detail: str) -> None:
    print(f"{data_set.name:<8}  {state:<10}  {typed_as(folder)}  {detail}", flush=True)


@contextmanager
def _progress() -> Iterator["Report"]:
    console = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    bars: dict[str, TaskID] = {}
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:

        def report(name: str, received: int, size: int | None) -> None:
            if name not in bars:
                bars[name] = progress.add_task(name, total=size)
            progress.update(bars[name], completed=received)

        yield report
