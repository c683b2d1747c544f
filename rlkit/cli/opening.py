"""Opens what a command names: a saved agent, a published model, or an exported file."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rlkit
from rlkit.cli.output import typed_as
from rlkit.common.errors import ConfigError
from rlkit.common.slots import PLACEMENT
from rlkit.config.arguments import to_arguments
from rlkit.config.building import gather
from rlkit.config.environment import NamedEnv
from rlkit.config.settings import Setting, traced_to
from rlkit.hub.loading import is_address, locate
from rlkit.hub.packed import is_packed
from rlkit.run.folder import find_checkpoint
from rlkit.run.manifest import EXPORTED

if TYPE_CHECKING:
    from rlkit.agent import Agent
    from rlkit.deploy import DeployedPolicy

_ASKS_FOR_ENV = re.compile(r"[Pp]ass the env|load\(path, env=")
_ASKS_FOR_CODE = re.compile(r"rlkit\.load\(path, \w+=")
_DEVICE = re.compile(r"(auto|cpu)|(cuda|tensorrt|cann)(?::([0-9]{1,4}))?")


def is_exported(path: Path) -> bool:
    return path.suffix.lower() in EXPORTED and not (path.is_dir() or address_of(path))


def address_of(path: Path) -> str | None:
    """hub:AGENT/ENV or hf://OWNER/NAME as it was typed, unless a file or folder has that name."""
    if not is_address(text := path.as_posix()) or os.path.lexists(path):
        return None
    return re.sub(r"^(hf|https?):/", r"\1://", text)


def located(path: Path, *, resumes: bool = False) -> Path:
    """The folder that DIR stands for. One that `resumes` is written to, which a model's is not."""
    address = address_of(path)
    if resumes and (address or is_packed(path)):
        name = shlex.quote(address) if address else typed_as(path)
        raise ConfigError(
            f"{name} is a finished model, which resume would write over. To train on from it in a "
            f"run of your own, use: rlkit train AGENT ENV --from {name}"
        )
    return locate(address) if address else path


def overrides(env: str | None, assignments: list[str] | None) -> tuple[NamedEnv, list[Setting]]:
    """What a trained agent takes anew: its env, placement, backbone, logger and cold tier."""
    settings = gather([], assignments or [], {})
    modules = [s for s in settings if s.key[0] in ("backbone", "logger", "storage", *PLACEMENT)]
    return NamedEnv.from_settings(env, [s for s in settings if s not in modules]), modules


@contextmanager
def loaded(
    folder: Path, env: NamedEnv, device: str, modules: Sequence[Setting] = (), trains: bool = False
) -> Iterator["Agent"]:
    """The saved agent, closed at the end. Only one that `trains` needs its logger."""
    if is_exported(folder):
        raise ConfigError(
            f"{folder} is an exported file, but this needs a run folder or a checkpoint. "
            "To make an engine from an .onnx file, use `rlkit build`."
        )
    folder = located(folder, resumes=trains)
    find_checkpoint(folder)  # refuses a wrong path before the slow imports
    backbone, logger = ([s for s in modules if s.key[0] == k] for k in ("backbone", "logger"))
    if logger and not trains:
        raise ConfigError(f"{logger[0].origin}: a logger hears only of training. Leave it out.")
    keeps_logger = trains and ("logger", "name") not in [setting.key for setting in logger]
    how = {**env.options, **({} if keeps_logger else {"logger": None})}
    if placement := [setting for setting in modules if setting.key[0] in PLACEMENT]:
        if not trains:
            raise ConfigError(f"{placement[0].origin}: that is only for training. Leave it out.")
        how |= to_arguments(placement, {"ray_address": str | None, "inference_device": str})
    if storage := [setting for setting in modules if setting.key[0] == "storage"]:
        if other := [setting for setting in storage if setting.key[1:] != ("directory",)]:
            raise ConfigError(f"{other[0].origin}: of a storage, only its directory can change.")
        how |= to_arguments(storage, {})
    with asking_for(env), rlkit.load(folder, env.id, device=device, **how) as agent:
        if backbone:
            _reconnect(agent, backbone)
        if logger:
            with traced_to(logger):
                agent.set(**to_arguments(logger, {}))
        yield agent


def _reconnect(agent: "Agent", settings: Sequence[Setting]) -> None:
    """Changes how the backbone is reached or run, but not the weights that were trained on."""
    with traced_to(settings):
        if (before := agent.backbone) is None:
            raise ConfigError("This agent has no backbone. Leave its settings out.")
        agent.set(**to_arguments(settings, {}))
        if agent.backbone.weights != before.weights:
            raise ConfigError(f"The agent was trained on another model: {before}. Keep that one.")


def deployed(file: Path, device: str, **how: Any) -> "DeployedPolicy":
    """With "auto", an ONNX file runs on the CPU and an engine on the first GPU."""
    if not is_exported(file):
        raise ConfigError(
            f"{file} is not an .onnx or .engine file. Make one with `rlkit export DIR FILE`."
        )
    if not (match := _DEVICE.fullmatch(device.strip().lower())):
        raise ConfigError(
            f"--device {device} cannot run an exported file. Use auto, cpu, cuda, tensorrt or "
            "cann, the last three with :N if there are several."
        )
    name, how["device"] = match[1] or match[2], int(match[3] or 0)
    if file.suffix.lower() == ".onnx":
        how["provider"] = None if name == "auto" else name
    elif name in ("cpu", "cann"):
        raise ConfigError(f"An engine runs only on an NVIDIA GPU. For {name}, export to .onnx.")
    return rlkit.deploy.load(file, **how)


@contextmanager
def asking_for(env: NamedEnv) -> Iterator[None]:
    """Lets the env be found, and puts a request for it in terms of flags."""
    env.allow_local_modules()
    try:
        yield
    except ConfigError as error:
        if _ASKS_FOR_ENV.search(str(error)):
            error.add_note(
                "Here, that is --env ID or --env MODULE:ID, with --set wrappers=... and "
                "--set env_kwargs.NAME=... if it had any."
            )
        elif _ASKS_FOR_CODE.search(str(error)):
            error.add_note("The command line cannot supply that, so do this in Python.")
        raise
