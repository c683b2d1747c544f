"""`rlkit modules`: what is registered, and what each one takes."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import declared_options
from rlkit.config.defaults import defaults_of
from rlkit.config.settings import fold
from rlkit.hub.cookbook import read_recipes
from rlkit.plugin import registry
from rlkit.plugin.entry import Entry


def modules(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]", help="An agent or module to show the options of, or a kind to list."
        ),
    ] = None,
) -> None:
    """List the agents and modules, or show the options of one."""
    # A broken plugin is reported as a warning when the registry first loads.
    entries = [entry for kind in registry.kinds for entry in registry.entries(kind)]
    wanted = None if name is None else fold(name)
    named = [entry for kind in registry.kinds for entry in registry.matches(kind, name or "")]
    named = [entry for entry in named if entry.kind != "recipe"] or named
    if wanted is None:  # the hub's are in `rlkit modules recipe`
        entries = [e for e in entries if (e.kind, e.plugin) != ("recipe", "rlkit")]
    for entry in named:
        _show(entry)
    if wanted is None or wanted in registry.kinds:
        _list([entry for entry in entries if wanted in (None, entry.kind)])
    elif not named:
        choices = [*registry.kinds, *(entry.name for entry in entries)]
        raise ConfigError(
            f"There is no agent, module or kind {name!r}. "
            f"{suggest(wanted, choices, most=0) or 'List them with `rlkit modules`.'}"
            + registry.absences()
        )


def _list(entries: Sequence[Entry]) -> None:
    if not entries:
        print("None is installed.")
        return
    rows = [(entry.kind, entry.name, _summary(entry)) for entry in entries]
    _print_table(("Kind", "Name", "What it is"), rows)


def _show(entry: Entry) -> None:
    print(f"{entry.name} ({entry.kind}): {_summary(entry)}")
    if entry.kind == "recipe":
        rows = [(r.agent, r.env, f"{r.steps:,}") for r in read_recipes(entry)]
        _print_table(("Agent", "Env", "Steps"), rows)
        return
    target, defaults = entry.load(), defaults_of(entry)
    if not defaults and entry.kind == "env" and declared_options(target)[1]:
        print("Its env_kwargs depend on the task.")
        return
    if not defaults:
        print("It has no options.")
        return
    _print_table(("Option", "Default"), defaults.items())


def _summary(entry: Entry) -> str:
    return entry.summary + ("" if entry.plugin == "rlkit" else f" (from {entry.plugin})")


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200  # one line each, for grep
    console.print(table)
