"""`rlkit doctor`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlkit.cli.output import stdout_to_stderr
from rlkit.cli.parameters import AsJson
from rlkit.common.errors import ConfigError
from rlkit.config.building import gather
from rlkit.config.environment import NamedEnv
from rlkit.config.settings import Setting, traced_to
from rlkit.hub.loading import is_address

if TYPE_CHECKING:
    from rlkit.doctor import Diagnosis


def doctor(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="[TARGET]",
            help="An env's id, a run folder or a folder of runs. Left out, the installation.",
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="env_kwargs.NAME or wrappers, for an env."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the installation, an env or a run. Exit with 1 if there is a problem."""
    settings = gather([], assignments or [], {})
    with stdout_to_stderr():
        diagnosis = _diagnose(target, settings)
    print(json.dumps(diagnosis.to_json(), indent=2) if as_json else diagnosis)
    if not diagnosis.ok:
        raise typer.Exit(1)


def _diagnose(target: str | None, settings: list[Setting]) -> "Diagnosis":
    from rlkit.doctor import check_env, check_installation, check_run
    from rlkit.doctor.run import holds_runs

    if target is not None and not target.strip():
        raise ConfigError("TARGET is empty. Give an env's id or a run folder, or leave it out.")
    if target is None or holds_runs(target):
        if settings:
            raise ConfigError(f"{settings[0].origin} is for an env. Give its id, or leave it out.")
        return check_installation() if target is None else check_run(target)
    if is_address(target):
        raise ConfigError(
            f"{target} is a model, which has no metrics. Give a run folder or an env's id, or "
            "play the model with `rlkit eval`."
        )
    for setting in settings:
        if not NamedEnv.takes(setting):
            raise ConfigError(
                f"{setting.origin}: no agent is built here. Set only env_kwargs and wrappers."
            )
    named = NamedEnv.from_settings(target, settings)
    named.allow_local_modules()
    try:
        with traced_to(settings):
            return check_env(target, **named.options)
    except ConfigError as error:
        if not str(error).startswith("There is no env called"):
            raise
        if _exists(target) or target.startswith((".", "/", "~")):
            return check_run(target)  # says what is there instead
        error.add_note("Nor is there a run folder of that name.")
        raise


def _exists(target: str) -> bool:
    try:
        return Path(target).exists()
    except (OSError, ValueError):  # no possible path
        return False
