"""`rlkit export`, `build` and `latency`. Only the first needs torch."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlkit.cli.opening import deployed, loaded
from rlkit.cli.output import stdout_to_stderr, typed_as
from rlkit.cli.parameters import AsJson, Device, EnvOverride, NoChecksum, number
from rlkit.common.errors import ConfigError, suggest
from rlkit.common.options import Count
from rlkit.config.building import gather
from rlkit.config.environment import NamedEnv
from rlkit.config.settings import Setting, traced_to

if TYPE_CHECKING:
    from rlkit.deploy import Exported

_BUILD_OPTIONS = ("runtime", "min_batch", "opt_batch", "max_batch")


def _set(examples: str) -> Any:
    return typer.Option("--set", metavar="KEY=VALUE", help=f"An option, such as {examples}.")


def export(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", help="A run folder, a checkpoint, hub:AGENT/ENV or hf://OWNER/NAME."
        ),
    ],
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="An .onnx file, or an .engine for TensorRT.")
    ],
    assignments: Annotated[list[str] | None, _set("precision=int8 or triton=models")] = None,
    env: EnvOverride = None,
    as_json: AsJson = False,
) -> None:
    """Write a trained policy to a file that runs without torch, and check it."""
    settings = gather([], assignments or [], {})
    own = [setting for setting in settings if not NamedEnv.takes(setting)]
    named = NamedEnv.from_settings(env, [s for s in settings if s not in own])
    with stdout_to_stderr(), loaded(folder, named, "cpu") as agent, traced_to(own):
        written = agent.export(file, **_options(own))
    _report(written, as_json)


def build(
    source: Annotated[Path, typer.Argument(metavar="ONNX", help="An exported .onnx file.")],
    file: Annotated[Path, typer.Argument(metavar="ENGINE", help="The .engine file to write.")],
    assignments: Annotated[list[str] | None, _set("max_batch=8 or runtime=tensorrt")] = None,
    no_checksum: NoChecksum = False,
    as_json: AsJson = False,
) -> None:
    """Build a TensorRT engine from an exported file, on the machine that will run it."""
    from rlkit.deploy import build_engine

    options = _options(settings := gather([], assignments or [], {}))
    with traced_to(settings):
        if foreign := next((name for name in options if name not in _BUILD_OPTIONS), None):
            raise ConfigError(
                f"build has no option {foreign!r}. {suggest(foreign, _BUILD_OPTIONS)} "
                "All else, such as the precision, is chosen at export."
            )
        written = build_engine(source, file, checksum=not no_checksum, **options)
    _report(written, as_json)


def latency(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An .onnx or .engine file.")],
    batch: Annotated[str, typer.Option(metavar="N", help="Observations in each call.")] = "1",
    calls: Annotated[str, typer.Option(metavar="N", help="Calls to time.")] = "1000",
    threads: Annotated[str | None, typer.Option(metavar="N", help="CPU threads.")] = None,
    device: Device = "auto",
    no_checksum: NoChecksum = False,
    as_json: AsJson = False,
) -> None:
    """Time an exported policy, from observation to action: p50 and p99."""
    from rlkit import deploy

    sizes = {"batch": number("--batch", batch, Count), "calls": number("--calls", calls, Count)}
    count = None if threads is None else number("--threads", threads, Count)
    with deployed(file, device, threads=count, checksum=not no_checksum) as policy:
        result = deploy.latency(policy, **sizes)
    print(json.dumps({**asdict(result), "unit": "microseconds"}) if as_json else result)


def _options(settings: Sequence[Setting]) -> dict[str, Any]:
    for setting in settings:
        if len(setting.key) > 1 or setting.key[0] in ("self", "source", "path", "observations"):
            raise ConfigError(f"{'.'.join(setting.key)} is not an option here. Leave it out.")
    return {s.key[0]: s.text if s.key[0] == "triton" else s.value for s in settings}


def _report(written: "Exported", as_json: bool) -> None:
    size, checked = written.path.stat().st_size, written.verification
    if as_json:
        found = {**asdict(checked), "return_change": checked.return_change} if checked else None
        print(json.dumps({"path": str(written.path), "bytes": size, "verification": found}))
    else:
        print(f"Wrote {typed_as(written.path)} ({size:,} bytes)")
        print(checked or "It was not checked.")
