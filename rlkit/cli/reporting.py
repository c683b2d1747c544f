"""`rlkit report`, which turns results into a verdict, a page and figures."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlkit.cli.output import note, typed_as
from rlkit.cli.parameters import AsJson
from rlkit.common.errors import ConfigError

if TYPE_CHECKING:
    from rlkit.evaluation import Results

_HUB = re.compile(r"(?:(?P<name>.+)=)?(?P<source>hub(?::(?P<set>.*))?)")


def report(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="PATH...",
            help="A benchmark, runs, Monitor files, TensorBoard logs, a table of scores, or "
            "hub[:SET]. NAME=PATH names its method.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The report's folder.")] = Path("report"),
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The method to beat. By default, the first.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of task, low and high, to normalise by."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's title.")] = None,
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="The task of sources that name none.")
    ] = None,
    tag: Annotated[
        str | None, typer.Option(metavar="NAME", help="The logged scalar that is the return.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The tables' decimal mark: '.' or ','.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="A table's column of scores.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare methods, and write a page with a verdict, figures and tables."""
    from rlkit.evaluation import read_reference
    from rlkit.report import write_report

    ranges = None if reference is None else read_reference(reference, decimal=decimal)
    options = {"task": task, "tag": tag, "decimal": decimal, "column": column}
    try:
        results = _read(paths, options)
    except ConfigError as error:
        if ranges is None or not str(error).startswith("decimal="):
            raise
        results = _read(paths, options | {"decimal": None})  # the reference was the only table
    made = write_report(results, out, baseline=baseline, reference=ranges, title=title)
    if as_json:
        where = {"page": str(made.page), "files": [str(file) for file in made.files]}
        print(json.dumps({"verdict": made.verdict, "findings": made.findings, **where}))
    else:
        print(made.verdict, flush=True)
    note(f"Wrote {typed_as(made.page)}")


def _read(paths: list[str], options: dict[str, str | None]) -> "Results":
    """Files are read together, in the place of the first, so that the first method stays first."""
    from rlkit.evaluation import Results, read

    files = [path for path in paths if not _HUB.fullmatch(path)]
    for option, value in options.items():
        if value is not None and not files:
            raise ConfigError(f"{option}={value!r} is for files, not for the hub. Leave it out.")
    parts = []
    for path in dict.fromkeys(paths):
        if found := _HUB.fullmatch(path):
            parts.append(_from_hub(found, alone=len(set(paths)) == 1))
        elif path == files[0]:
            parts.append(read(*files, **options))
    if len(parts) == 1:
        return parts[0]
    notes = (note for part in parts for note in part.notes)
    return Results((run for part in parts for run in part), notes=notes)


def _from_hub(found: re.Match[str], alone: bool) -> "Results":
    """Beside other sources its methods get a prefix, so that its ppo is not pooled with theirs."""
    from rlkit.evaluation import Results
    from rlkit.hub import load_curves

    results = load_curves(found["set"])
    if found["name"] and len(results.methods) == 1:
        names = {results.methods[0]: found["name"]}
    elif found["name"] or not alone:
        names = {name: f"{found['name'] or found['source']}/{name}" for name in results.methods}
    else:
        return results
    runs = (replace(run, method=names[run.method]) for run in results)
    return Results(runs, results.title, results.notes)
