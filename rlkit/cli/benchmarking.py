"""`rlkit benchmark`."""

import shlex
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlkit.cli.output import note, typed_as
from rlkit.cli.parameters import number
from rlkit.common.errors import CheckpointError, ConfigError, MissingExtraError
from rlkit.common.options import Count, Positive
from rlkit.common.secrecy import without_secrets
from rlkit.common.wording import counted
from rlkit.config.settings import Setting, blamed_on, parse_flag
from rlkit.config.values import parse_value

if TYPE_CHECKING:
    from rlkit.benchmark import Benchmark
    from rlkit.evaluation import Results


def _many(flag: str, metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeat it for more.")


def _one(metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=text)


Many = list[str] | None


def benchmark(
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.toml | DIR]", help="A design, which flags beat, or a folder to resume."
        ),
    ] = None,
    agents: Annotated[Many, _many("--agent", "NAME", "Such as ppo, or ppo,a2c.")] = None,
    tasks: Annotated[Many, _many("--task", "ENV", "Such as CartPole-v1.")] = None,
    grid: Annotated[
        Many, _many("--grid", "KEY=A,B", "Tries each value: storage=uniform,hot_cold.")
    ] = None,
    variants: Annotated[
        Many, _many("--variant", "NAME[:KEY=VALUE]", "A setting of the method of that name.")
    ] = None,
    backbones: Annotated[Many, _many("--backbone", "MODEL", "A language model.")] = None,
    assignments: Annotated[Many, _many("--set", "KEY=VALUE", "A setting of all runs.")] = None,
    seeds: Annotated[str | None, _one("N", "A number, or a list: 3,4,5.  [default: 5]")] = None,
    steps: Annotated[str | None, _one("N", "For each run.  [default: as rlkit train]")] = None,
    episodes: Annotated[str | None, _one("N", "To score a run.  [default: 100]")] = None,
    metric: Annotated[str | None, _one("NAME", "return, the default, or success_rate.")] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Score sampled actions, in place of the best.")
    ] = False,
    no_recipe: Annotated[
        bool, typer.Option("--no-recipe", help="Start from the agents' defaults, not the hub's.")
    ] = False,
    title: Annotated[str | None, _one("TEXT", "The report's heading.")] = None,
    out: Annotated[Path | None, _one("DIR", "The folder.  [default: runs/benchmark/TIME]")] = None,
    jobs: Annotated[str | None, _one("N", "Runs at once.  [default: one for each CPU]")] = None,
    threads: Annotated[str | None, _one("N", "For all jobs together.  [default: one each]")] = None,
    timeout: Annotated[str | None, _one("SECONDS", "A run that takes longer fails.")] = None,
    ray_address: Annotated[
        str | None, _one("ADDRESS", "Spread the runs over this Ray cluster: HOST:PORT or auto.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try the failed runs again.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and list the runs, and start none.")
    ] = False,
) -> None:
    """Compare methods over tasks and seeds, and write a report."""
    from rlkit.benchmark import Benchmark
    from rlkit.benchmark.design import Design, from_file
    from rlkit.benchmark.pool import Pool
    from rlkit.benchmark.ray_pool import open_pool

    plain = {"seeds": seeds, "steps": steps, "episodes": episodes, "metric": metric, "title": title}
    flags = [
        *(Setting((k,), v, f"--{k} {v:.80}") for k, v in plain.items() if v is not None),
        *[Setting(("stochastic",), True, "--stochastic")] * stochastic,
        *[Setting(("recipes",), False, "--no-recipe")] * no_recipe,
        *_lists({"agent": agents, "task": tasks, "backbone": backbones}),
        *(_under(("grid",), s) for text in grid or () for s in parse_flag(text, f"--grid {text}")),
        *(_under(("set",), s) for text in assignments or () for s in parse_flag(text)),
        *(setting for text in variants or () for setting in _variant(text)),
    ]
    limits = {
        "jobs": None if jobs is None else number("--jobs", jobs, Count),
        "threads": None if threads is None else number("--threads", threads, Count),
        "timeout": None if timeout is None else number("--timeout", timeout, Positive),
    }
    Pool(**limits)  # refuses limits that contradict each other
    kept = {"jobs": jobs, "threads": threads, "timeout": timeout, "ray-address": ray_address}
    how = "".join(f" --{key} {shlex.quote(text)}" for key, text in kept.items() if text)
    command = without_secrets(shlex.join(["rlkit", *sys.argv[1:]]))
    if source is not None and source.is_dir():
        if flags:
            raise ConfigError(
                f"{flags[0].origin}: a folder is resumed as it was planned. To add to it, give "
                f"its file or flags again, with --out {typed_as(source)}."
            )
        study, out, command = Benchmark.from_folder(source), out or source, ""
    else:
        design = Design().take(from_file(source) if source else ())
        study = Benchmark._of(design.take(flags, are_flags=True))
    if dry_run:
        with open_pool(**limits, ray_address=ray_address) as pool:
            study._check(out, retry, pool)
        print(_listing(study))
        return
    out = out or Path("runs", "benchmark", time.strftime("%Y%m%d-%H%M%S"))
    note(f"{_size(study)}, in {typed_as(out)}")
    try:
        results = study.run(
            out, ray_address=ray_address, retry=retry, progress=True, command=command, **limits
        )
    except (KeyboardInterrupt, SystemExit) as stop:
        if (out / "benchmark.json").exists():
            note(
                f"Stopped. Continue with: rlkit benchmark {typed_as(out)}{how}{' --retry' * retry}"
            )
        if isinstance(stop, KeyboardInterrupt):
            raise typer.Exit(128 + signal.SIGINT) from None
        raise
    _conclude(results, out)


def _under(table: tuple[str, ...], setting: Setting) -> Setting:
    return replace(setting, key=(*table, *setting.key))


def _lists(given: dict[str, Many]) -> Iterator[Setting]:
    for name, texts in given.items():
        if texts:
            with blamed_on(f"--{name}"):
                parsed = [parse_value(text) for text in texts]
            members = [m for item in parsed for m in (item if isinstance(item, list) else [item])]
            yield Setting((f"{name}s",), members, f"--{name}")


def _variant(text: str) -> list[Setting]:
    name, colon, assignment = (part.strip() for part in text.partition(":"))
    origin = f"--variant {text:.80}"
    if "=" in name:
        raise ConfigError(f"{origin}: give it a name first, as in --variant fast:lr=3e-3.")
    if not colon:
        return [Setting(("variants", name), {}, origin)]
    return [_under(("variants", name), setting) for setting in parse_flag(assignment, origin)]


def _size(study: "Benchmark") -> str:
    sizes = (len({trial.key[n] for trial in study.trials}) for n in range(3))
    return " × ".join(map(counted, sizes, ("method", "task", "seed")))


def _listing(study: "Benchmark") -> str:
    cells, count = {trial.key[:2]: trial for trial in study.trials}, len(study.trials)
    lines = [
        f"{trial.method} on {trial.task}: {trial.steps:,} steps"
        + (f", from {trial.recipe}" if trial.recipe else "")
        for trial in cells.values()
    ]
    return "\n".join([*lines, f"{_size(study)}: {counted(count, 'run')}"])


def _conclude(results: "Results", out: Path) -> None:
    """The verdict and the report. The exit status is 1 unless every run is done."""
    from rlkit.report import verdict, write_report

    counts = Counter(run.status for run in results)
    if counts["done"]:
        try:
            report = write_report(results, out / "report")
            print(f"{report.verdict}\nThe report is in {typed_as(report.page)}")
        except MissingExtraError as error:
            print(verdict(results))
            note(f"No report was written. {error} Then run: rlkit report {typed_as(out)}")
        except CheckpointError as error:  # such as for a figure that the user has edited
            print(verdict(results))
            note(f"No report was written. {error} Use: rlkit report {typed_as(out)} --out DIR")
    if counts["failed"]:
        note(
            f"{counts['failed']} of {len(results)} runs failed. Their logs are under "
            f"{typed_as(out)}. Try them again with: rlkit benchmark {typed_as(out)} --retry"
        )
    if counts["done"] < len(results):
        raise typer.Exit(1)
