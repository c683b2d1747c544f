"""`load_model`: an agent from the hub, a folder or a Hugging Face repository."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rlkit
from rlkit.common.errors import ConfigError, suggest
from rlkit.hub.huggingface import Repository, download
from rlkit.hub.packed import Model, published_model
from rlkit.plugin import registry
from rlkit.run.disk import PathLike, as_path
from rlkit.run.folder import find_checkpoint

if TYPE_CHECKING:
    from rlkit.agent import Agent

_FORMS = "hub:AGENT/ENV, hf://OWNER/NAME or a folder"


def load_model(
    source: PathLike,
    env: Any = None,
    *,
    revision: str | None = None,
    subfolder: str | None = None,
    **options: Any,
) -> "Agent":
    """A trained agent, which has no run folder and no logger, and so writes nowhere.

    `load_model("ppo", "CartPole-v1")` is one of the hub's. Otherwise `source` is
    `hub:AGENT/ENV`, `hf://OWNER/NAME[@REVISION][/SUBFOLDER]` or a folder, and `env` and `options`
    are those of `rlkit.load`.
    """
    if isinstance(source, str) and not is_address(source):
        is_agent, exists = registry.matches("agent", source), os.path.lexists(as_path(source))
        if is_agent and isinstance(env, str):
            source, env = f"hub:{source}/{env}", None
        elif is_agent and not exists:
            raise ConfigError(
                f"{source} is an agent, and the hub has its models by env. Give the id too, as in "
                f"load_model('ppo', 'CartPole-v1'), or give {_FORMS}."
            )
        elif isinstance(env, str) and not exists:
            hint = suggest(source, registry.names("agent"))
            raise ConfigError(f"There is no agent or folder {source!r}. {hint}")
    options.setdefault("logger", None)
    return rlkit.load(locate(source, revision, subfolder), env, **options)


def is_address(text: str) -> bool:
    """Whether it names a model that is not a folder. A Path has made "hf://" into "hf:/"."""
    return text.startswith(("hub:", "hf:", "http:/", "https:/"))


def locate(source: PathLike, revision: str | None = None, subfolder: str | None = None) -> Path:
    """The model's checkpoint on this machine. Only text is read as an address, never a Path."""
    address = source if isinstance(source, str) and is_address(source) else ""
    if address.startswith("http"):
        raise ConfigError(f"A model is not loaded from a web address. Give {_FORMS}.")
    if address.startswith("hf:"):
        return download(Repository.parse(address, revision, subfolder))
    if revision is not None or subfolder is not None:
        raise ConfigError(
            f"revision and subfolder are for hf://OWNER/NAME, which {source} is not. "
            "Leave them out."
        )
    if address:
        return model_at(address).folder
    if not os.path.lexists(as_path(source)):
        raise ConfigError(f"There is no model at {source}: it does not exist. Give {_FORMS}.")
    return find_checkpoint(source)


def model_at(address: str) -> Model:
    """The hub's, from "hub:AGENT/ENV"."""
    agent, _, env = address.removeprefix("hub:").strip("/").partition("/")
    if not env:
        raise ConfigError(
            f"{address} lacks its env. Write it like hub:ppo/CartPole-v1; `rlkit hub list` shows "
            "the models."
        )
    return published_model(agent, env)
