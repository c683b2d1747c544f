"""`rlkit ask`."""

import json
from typing import Annotated, Any

import typer

import rlkit
from rlkit.cli.output import stdout_to_stderr
from rlkit.cli.parameters import AsJson
from rlkit.common.errors import ConfigError
from rlkit.config.arguments import to_arguments
from rlkit.config.building import gather
from rlkit.config.settings import Setting, traced_to
from rlkit.plugin import registry


def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="In English.")],
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A model to answer: backbone=local, and its options as backbone.model=NAME.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Search the manual and the registry, or have a language model answer from them."""
    with stdout_to_stderr():
        settings = gather([], assignments or [], {})
        backbone = _backbone(settings)
        with traced_to(settings):
            answer = rlkit.copilot.ask(" ".join(question), backbone)
    print(json.dumps(answer.to_json()) if as_json else answer)


def _backbone(settings: list[Setting]) -> Any:
    for setting in settings:
        if setting.key[0] != "backbone":
            raise ConfigError(
                f"{setting.origin}: ask takes only backbone and backbone.NAME. Leave it out."
            )
    if settings and ("backbone", "name") not in [setting.key for setting in settings]:
        raise ConfigError(
            f"{settings[0].origin} needs a backbone. Add --set backbone=NAME, with one of "
            f"{', '.join(registry.names('backbone'))}."
        )
    return to_arguments(settings, {}).get("backbone")
