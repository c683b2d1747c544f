"""`rlkit plugins`: what is installed, what each one adds, and a start for a new one."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from rlkit.cli.output import stdout_to_stderr, typed_as
from rlkit.cli.parameters import AsJson
from rlkit.cli.scaffold.naming import check_free, parse_name
from rlkit.cli.scaffold.writing import next_steps, render, source_file, write_new
from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.doctor.packages import entry_fault
from rlkit.plugin import API_VERSION, registry
from rlkit.plugin.entry import Entry
from rlkit.plugin.packages import LIMIT, Plugin
from rlkit.run.disk import as_path

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def plugins(
    context: typer.Context,
    check: Annotated[
        bool,
        typer.Option("--check", help="Import all that they add, and exit with 1 if any fails."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the installed plugins, or write a new one."""
    if context.invoked_subcommand:
        if check or as_json:
            raise ConfigError("--check and --json are for the list of plugins. Leave them out.")
        return
    with stdout_to_stderr(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The plugin .* is left out", RlkitWarning)
        found = [_facts(plugin, check) for plugin in registry.plugins]
    if as_json:
        print(json.dumps({"api_version": API_VERSION, "plugins": found}, indent=2))
    else:
        empty = "No plugin is installed. Write one with: rlkit plugins new NAME --kind KIND"
        print("\n".join(map(_as_text, found)) or empty)
    if check and any(facts["errors"] for facts in found):
        raise typer.Exit(1)


@app.command()
def new(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Such as my-thing, for rlkit-my-thing.")
    ],
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help=f"One of {', '.join(registry.kinds)}.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The package's folder. Left out, its name.")
    ] = None,
) -> None:
    """Write a package with a working example of one kind, and its tests."""
    names, kind = parse_name(name), kind.strip().lower()
    if kind not in registry.kinds:
        raise ConfigError(f"There is no kind {kind!r}. {suggest(kind, registry.kinds)}")
    with stdout_to_stderr():
        check_free(names, kind)
    folder = as_path(out or names.package)
    write_new(folder, render(names, kind))
    enter = [] if folder == Path.cwd() else [f"cd {typed_as(folder)}"]
    print(f"Wrote {names.package}, which adds the {kind} {names.registered}. Next:\n")
    print(*(f"  {line}" for line in [*enter, *next_steps(names, kind)]), sep="\n")
    print(f"\nThen make {source_file(names, kind)} your own.")


def _facts(plugin: Plugin, check: bool) -> dict[str, Any]:
    own = registry.added_by(plugin.name)
    errors = [plugin.error, *map(entry_fault, own if check else ())]
    return {
        "name": plugin.name,
        "version": plugin.version,
        "status": plugin.status,
        "errors": [error for error in errors if error],
        "adds": [
            {"kind": e.kind, "name": e.name, "summary": e.summary, "also_in": _rivals(e)}
            for e in own
        ],
    }


def _rivals(entry: Entry) -> list[str]:
    """Files of recipes share their agent's name as a rule."""
    found = [] if entry.kind == "recipe" else registry.matches(entry.kind, entry.name)
    return [other.plugin for other in found if other is not entry]


def _as_text(facts: dict[str, Any]) -> str:
    status = {"loaded": "", "failed": " (failed)", "disabled": f" (left out by {LIMIT})"}
    lines = [f"{facts['name']} {facts['version']}{status[facts['status']]}"]
    width = max((len(added["name"]) for added in facts["adds"]), default=0)
    for added in facts["adds"]:
        lines.append(f"  {added['kind']:<14}{added['name']:<{width}}  {added['summary']}".rstrip())
        if rivals := " and ".join(added["also_in"]):
            lines.append(f"  {'':<14}{rivals} has it too, so say {facts['name']}:{added['name']}")
    return "\n".join(lines + [f"  {error}" for error in facts["errors"]])
