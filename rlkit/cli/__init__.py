"""The `rlkit` command. Nothing here imports torch until a command needs an agent."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from rlkit.cli import (
    asking,
    benchmarking,
    data,
    deploying,
    doctor,
    evaluating,
    hub,
    listing,
    plugins,
    reporting,
    training,
)
from rlkit.cli.output import note, show_warning
from rlkit.cli.parameters import TakesSettings
from rlkit.common.errors import RlkitError
from rlkit.common.version import __version__

__all__ = ["main"]

app = typer.Typer(
    help="Train, evaluate and export reinforcement learning agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("train", cls=TakesSettings)(training.train)
app.command("resume")(training.resume)
app.command("eval")(evaluating.evaluate)
app.command("export")(deploying.export)
app.command("build")(deploying.build)
app.command("latency")(deploying.latency)
app.command("modules")(listing.modules)
app.add_typer(plugins.app, name="plugins")
app.command("data")(data.data)
app.command("benchmark", cls=TakesSettings)(benchmarking.benchmark)
app.command("report")(reporting.report)
app.add_typer(hub.app, name="hub")
app.command("doctor")(doctor.doctor)
app.command("ask")(asking.ask)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rlkit {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command and exits. An RlkitError is a message and status 2; a bug is a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="rlkit")
        except RlkitError as error:
            note("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
            sys.exit(2)
