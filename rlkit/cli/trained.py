"""`rlkit eval` and `rlkit export`, which read a run and never change it."""

import json
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import rlkit
from rlkit.cli.environment import NamedEnv
from rlkit.cli.output import note, stdout_to_stderr, typed_as
from rlkit.cli.parameters import Device, EnvOverride, EnvSettings, Folder, number
from rlkit.cli.video import recording
from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Natural, Positive
from rlkit.run.folder import find_checkpoint

if TYPE_CHECKING:
    from rlkit.agent import Agent

_ASKS_FOR_ENV = re.compile(r"[Pp]ass the env|load\(path, env=")


def evaluate(
    folder: Folder,
    episodes: Annotated[str, typer.Option(metavar="N", help="Episodes to play.")] = "10",
    seed: Annotated[str | None, typer.Option(metavar="S", help="Seeds the episodes.")] = None,
    stochastic: Annotated[
        bool, typer.Option("--stochastic", help="Sample actions, in place of taking the best.")
    ] = False,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to an .mp4, .webm or .gif file.")
    ] = None,
    fps: Annotated[str, typer.Option(metavar="N", help="The video's frames a second.")] = "30",
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")] = False,
    env: EnvOverride = None,
    assignments: EnvSettings = None,
    device: Device = "auto",
) -> None:
    """Play episodes with a trained agent, and report its returns."""
    count, rate = number("--episodes", episodes, Count), number("--fps", fps, Positive)
    first_seed = None if seed is None else number("--seed", seed, Natural)
    with (
        stdout_to_stderr(),
        recording(video, rate) if video else nullcontext() as on_frame,
        loaded(folder, NamedEnv.from_flags(env, assignments), device) as agent,
    ):
        result = agent.eval(count, deterministic=not stochastic, seed=first_seed, on_frame=on_frame)
    if video:
        note(f"Wrote {typed_as(video)}")
    report = {
        "mean_return": float(result.mean_return),
        "returns": [float(value) for value in result.returns],
        "lengths": [int(value) for value in result.lengths],
        "success_rate": None if result.success_rate is None else float(result.success_rate),
        "steps": agent.steps,
    }
    print(json.dumps(report) if as_json else _in_words(report))


def export(
    folder: Folder,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="An .onnx file, or an .engine for TensorRT.")
    ],
) -> None:
    """Write a trained policy to a file that runs without torch."""
    with loaded(folder, NamedEnv(None, {}), "cpu") as agent:
        written = agent.export(file)
    print(f"Wrote {typed_as(written)} ({written.stat().st_size:,} bytes)")


@contextmanager
def loaded(folder: Path, env: NamedEnv, device: str) -> Iterator["Agent"]:
    """The saved agent, closed at the end. A request for its env is put in terms of flags."""
    find_checkpoint(folder)  # refuses a wrong path before the slow imports
    env.allow_local_modules()
    try:
        with rlkit.load(folder, env.id, device=device, **env.options) as agent:
            yield agent
    except ConfigError as error:
        if _ASKS_FOR_ENV.search(str(error)):
            error.add_note(
                "Here, that is --env ID or --env MODULE:ID, with --set wrappers=... and "
                "--set env_kwargs.NAME=... if it had any."
            )
        raise


def _in_words(report: dict[str, Any]) -> str:
    returns = report["returns"]
    lines = [
        f"Episodes:     {len(returns):,}, after {report['steps']:,} steps of training",
        f"Mean return:  {report['mean_return']:.2f} ± {statistics.pstdev(returns):.2f} "
        f"(from {min(returns):.2f} to {max(returns):.2f})",
        f"Mean length:  {statistics.fmean(report['lengths']):.1f}",
    ]
    if report["success_rate"] is not None:
        lines.append(f"Success rate: {report['success_rate']:.0%}")
    return "\n".join(lines)
