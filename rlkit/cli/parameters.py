"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_value
from rlkit.config.values import parse_value

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder or a checkpoint.")]
EnvOverride = Annotated[
    str | None,
    typer.Option(
        "--env", metavar="ID", help="The environment, if the checkpoint cannot make its own."
    ),
]
EnvSettings = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="env_kwargs.NAME or wrappers, for --env; backbone.NAME; storage.directory; to "
        "resume, also logger, num_actors, num_learners, num_workers, ray_address and the like.",
    ),
]
NoChecksum = Annotated[
    bool, typer.Option("--no-checksum", help="Admit an exported file that was rewritten.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on stdout.")]
Device = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="auto, cpu, cuda or cuda:N; for .onnx also tensorrt or cann."
    ),
]


class TakesSettings(TyperCommand):
    """A command that points to `--set` when a setting is typed as a flag or an argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # the class of usage errors depends on typer's version
            said = getattr(error, "format_message", str)()
            if not said.startswith(("No such option", "Got unexpected extra")):
                raise
            raise ConfigError(
                f"{said}\nEach setting needs its own --set, as in --set lr=3e-4 --set gamma=0.9. "
                f"`{ctx.command_path} --help` lists the flags."
            ) from None


def number(flag: str, text: str, annotation: Any) -> Any:
    """A flag's number, which may be written 1e5 or 100_000."""
    return check_value(flag, parse_value(text), annotation)
