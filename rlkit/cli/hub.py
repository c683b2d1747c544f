"""`rlkit hub list`, `show` and `pack`. Only the last needs torch."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from rlkit import hub
from rlkit.cli.opening import asking_for, located, overrides
from rlkit.cli.output import stdout_to_stderr, typed_as
from rlkit.cli.parameters import AsJson, Device, EnvOverride, number
from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import Count, Natural
from rlkit.evaluation import Results, Run
from rlkit.hub import Model, Recipe, packing
from rlkit.hub.cookbook import find_recipe
from rlkit.hub.packed import is_packed, read_model
from rlkit.hub.results import read_set
from rlkit.plugin import registry
from rlkit.run.documents import to_document

app = typer.Typer(help="Recipes, published results and trained models.", no_args_is_help=True)

_KINDS = ("recipes", "results", "models")


@app.command("list")
def list_all(
    kind: Annotated[
        str | None, typer.Argument(metavar="[KIND]", help="Only recipes, results or models.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the recipes, the sets of results and the models."""
    if kind is not None and kind.lower() not in _KINDS:
        raise ConfigError(f"The hub lists no {kind!r}. {suggest(kind, _KINDS)}")
    makers = {
        "recipes": lambda: [_recipe(recipe) for recipe in hub.recipes()],
        "results": lambda: [_set(name, read_set(name)) for name in hub.result_sets()],
        "models": lambda: [_model(model) for model in hub.models()],
    }
    found = {key: make() for key, make in makers.items() if kind is None or key == kind.lower()}
    if as_json:
        _print_json(found)
    else:
        print("\n\n".join(_listing(key, rows) for key, rows in found.items()))


@app.command("show")
def show(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="AGENT/ENV, a set of results, or a packed folder."),
    ],
    env: Annotated[str | None, typer.Argument(metavar="[ENV]", help="If NAME is an agent.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show a pair's recipe, model and runs, or a set's runs, with commands and versions."""
    found: dict[str, Any]
    if env is None and name in hub.result_sets():
        results = read_set(name)
        found = _set(name, results) | {"runs": [asdict(run) for run in results]}
        words = [_set_in_words(name, results)]
    elif env is None and is_packed(Path(name)):
        model = read_model(Path(name), name)
        found, words = {"model": _model(model, whole=True)}, [_model_in_words(model)]
    else:
        found, words = _pair(*_split(name.removeprefix("hub:"), env))
    if as_json:
        _print_json(found)
    else:
        print("\n\n".join(words))


@app.command("pack")
def pack(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a checkpoint.")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes for the score.")] = str(
        packing.EPISODES
    ),
    seed: Annotated[str, typer.Option(metavar="S", help="Seeds the episodes.")] = str(packing.SEED),
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample actions, in place of taking the best.")
    ] = False,
    address: Annotated[
        str, typer.Option(metavar="TEXT", help="Where the card says to load it from.")
    ] = packing.ADDRESS,
    command: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The command that trained it, for the card.")
    ] = None,
    commit: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The commit that trained it, for the card.")
    ] = None,
    env: EnvOverride = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="env_kwargs.NAME or wrappers, for --env."),
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Make a run into a folder to upload: its checkpoint, score, curve and model card."""
    how = {"episodes": number("--episodes", episodes, Count), "deterministic": not stochastic}
    how |= {"seed": number("--seed", seed, Natural), "device": device}
    how |= {"address": address, "command": command, "commit": commit}
    named, modules = overrides(env, assignments)
    if modules:
        raise ConfigError(f"{modules[0].origin}: a model is packed as it was saved. Leave it out.")
    with stdout_to_stderr(), asking_for(named):
        model = hub.pack(located(run), folder, env=named.id, **named.options, **how)
    if as_json:
        _print_json(_model(model, whole=True) | {"folder": str(model.folder)})
    else:
        print(f"Packed {model.run} in {typed_as(model.folder)}.\nScore: {_score(model.run)}")


def _split(name: str, env: str | None) -> tuple[str, str]:
    agent, _, task = (name, "", env) if env else name.partition("/")
    if task and registry.matches("agent", agent):
        return registry.entry("agent", agent).name, task
    choices = [*hub.result_sets(), *(f"{r.agent}/{r.env}" for r in hub.recipes())]
    given = f"{name}/{env}" if env else name
    hint = suggest(given, choices, most=0) or "`rlkit hub list` shows what there is."
    raise ConfigError(f"{given!r} is not AGENT/ENV, a set of results or a packed folder. {hint}")


def _pair(agent: str, env: str) -> tuple[dict[str, Any], list[str]]:
    """All that the hub has of one agent on one env, as data and in words."""
    recipe = find_recipe(agent, env)
    model = next((m for m in hub.models() if (m.run.method, m.run.task) == (agent, env)), None)
    sets = {}
    for name in hub.result_sets():
        whole = read_set(name)
        if runs := [run for run in whole if (run.method, run.task) == (agent, env)]:
            sets[name] = Results(runs, whole.title, whole.notes)
    if not (recipe or model or sets):
        hub.recipe(agent, env)  # raises the error that names the nearest
    found = {
        "recipe": recipe and _recipe(recipe) | {"settings": recipe.arguments},
        "model": model and _model(model, whole=True),
        "results": {name: [asdict(run) for run in runs] for name, runs in sets.items()},
    }
    words = [_recipe_in_words(recipe)] if recipe else []
    words += [_model_in_words(model)] if model else []
    return found, words + [_set_in_words(name, runs) for name, runs in sets.items()]


def _recipe(recipe: Recipe) -> dict[str, Any]:
    return {key: value for key, value in asdict(recipe).items() if key != "arguments"}


def _set(name: str, results: Results) -> dict[str, Any]:
    return {
        "name": name,
        "title": results.title,
        "notes": results.notes,
        "methods": results.methods,
        "tasks": results.tasks,
        "seeds": list(dict.fromkeys(run.seed for run in results)),
        "versions": list(dict.fromkeys(map(_version, results))),
        "count": len(results),
        "curves": any(run.curve for run in results),
    }


def _model(model: Model, whole: bool = False) -> dict[str, Any]:
    run = model.run
    found: dict[str, Any] = {"address": model.address, "agent": run.method, "env": run.task}
    found |= {"seed": run.seed, "score": run.score, **run.details}
    more = {"settings": run.config, "curve": run.curve and asdict(run.curve)} if whole else {}
    return found | {"evaluation": model.evaluation} | more


def _print_json(found: Mapping[str, Any]) -> None:
    print(json.dumps(to_document(found, "the hub")))


def _listing(kind: str, rows: Sequence[Mapping[str, Any]]) -> str:
    if kind == "recipes":
        return _table(
            ("Recipe", "Steps", "Trained", "Source"),
            [
                (f"{r['agent']}/{r['env']}", f"{r['steps']:,}", _yes(r["trained"]), _source(r))
                for r in rows
            ],
        )
    if kind == "results":
        return _table(
            ("Results", "Runs", "Tasks", "Curves", "What they are"),
            [(r["name"], r["count"], len(r["tasks"]), _yes(r["curves"]), r["title"]) for r in rows],
        )
    return _table(
        ("Model", "Score", "Episodes", "Steps", "Seed"),
        [
            (r["address"], f"{r['score']:.3f}", r["episodes"], f"{r['steps']:,}", r["seed"])
            for r in rows
        ],
    )


def _source(recipe: Mapping[str, Any]) -> str:
    return recipe["source"] + ("" if recipe["plugin"] == "rlkit" else f" (from {recipe['plugin']})")


def _recipe_in_words(recipe: Recipe) -> str:
    settings = {"steps": f"{recipe.steps:,}", **recipe.arguments}
    rows = [(f"  {k}", v if isinstance(v, str) else json.dumps(v)) for k, v in settings.items()]
    return f"Recipe: {recipe}\n{_table(None, rows)}"


def _model_in_words(model: Model) -> str:
    run = model.run
    rows = [
        ("  Score", _score(run)),
        ("  Measure it", model.evaluation),
        ("  Trained", f"{run}, for {run.details['steps']:,} steps"),
        ("  Command", run.details.get("command", "not recorded")),
        ("  Version", _version(run)),
    ]
    return f"Model: {model.address}\n{_table(None, rows)}"


def _set_in_words(name: str, results: Results) -> str:
    rows = [
        (
            f"  {run.method}",
            run.task,
            run.seed,
            run.status if run.score is None else f"{run.score:.3f}",
            _version(run),
            run.details.get("command", ""),
        )
        for run in results
    ]
    table = _table(("  Method", "Task", "Seed", "Score", "Version", "Command"), rows)
    title = f"Results: {name}" + (f" ({results.title})" if results.title else "")
    return "\n".join([title, *(f"  {note}" for note in results.notes), table])


def _score(run: Run) -> str:
    return (
        f"{run.score:.3f} ± {run.details['spread']:.3f} over {run.details['episodes']:,} episodes"
    )


def _version(run: Run) -> str:
    commit = f" ({run.details['commit']})" if run.details.get("commit") else ""
    return f"{run.details.get('version', 'unknown')}{commit}"


def _yes(flag: bool) -> str:
    return "yes" if flag else "no"


def _table(headings: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> str:
    """No line is folded, so that a command can be copied."""
    lines = [list(map(str, row)) for row in (*filter(None, [headings]), *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
