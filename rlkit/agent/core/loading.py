"""`rlkit.load`: from a checkpoint or a run folder to an agent."""

import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlkit.agent.core import saving
from rlkit.agent.core.base import Agent
from rlkit.agent.core.envs import Envs
from rlkit.agent.core.habits import our_name
from rlkit.agent.core.placement import moved
from rlkit.agent.core.vetting import check_state
from rlkit.common.allowance import in_proportion
from rlkit.common.errors import CheckpointError, ConfigError, RlkitError, RlkitWarning, suggest
from rlkit.common.options import check_options, check_value, declared_options
from rlkit.common.slots import PLACEMENT
from rlkit.plugin import registry
from rlkit.plugin.specs import from_json, module_from_json
from rlkit.run.checkpoint import Checkpoint, read_checkpoint
from rlkit.run.disk import PathLike, as_path
from rlkit.run.folder import RunFolder, find_checkpoint
from rlkit.run.manifest import saved_id

_ATTEMPTS = 20


def load(
    path: PathLike,
    env: Any = None,
    *,
    device: str = "auto",
    eval_env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Any = (),
    agent: type[Agent] | None = None,
    **modules: Any,
) -> Agent:
    """Opens a checkpoint or a run folder. Training goes on exactly where it was saved.

    `env`, `eval_env`, `agent` and `modules` supply what has no registered name. An env is needed
    only to train or evaluate. An agent from a run folder goes on writing to that folder.
    `logger` replaces the saved one, and None leaves it out. `num_actors`, `num_learners` and the
    other options that say where the work is done replace the saved ones too, as does
    `storage={"directory": ...}` for a hot/cold replay's cold tier.
    """
    if env is None and eval_env is None and (env_kwargs or wrappers):
        raise ConfigError("env_kwargs and wrappers apply to an env given here. Pass env too.")
    placement = {name: modules.pop(name) for name in PLACEMENT if name in modules}
    checkpoint = read_checkpoint(find_checkpoint(path))
    header, how = checkpoint.header, {"env_kwargs": env_kwargs, "wrappers": wrappers}
    try:
        _ask_for_code(header, env, agent, modules)
        cls, saved = _agent_class(header["agent"], agent), header["modules"]
        _refuse_options(cls, modules)
        swaps = {"logger": modules.pop("logger")} if _replaces_logger(saved, modules) else {}
        if swaps:
            saved = {slot: data for slot, data in saved.items() if slot != "logger"}
        storage = saved.get("storage", {}).get("config", {})
        if isinstance(modules.get("storage"), Mapping) and "name" not in modules["storage"]:
            _place_cold_tier(storage, modules.pop("storage"))
        elif "storage" not in modules:
            _confine(storage, as_path(path))
        with in_proportion(header, checkpoint.state):
            loaded = cls(
                Envs.from_json(header["env"], env, eval_env, **how),
                seed=header["seed"],
                device=device,
                pretraining=header["pretraining"],
                **_placed(_options(cls, header), placement, header["env"]["num_envs"]),
                **{slot: None for slot, kind in cls.slots.items() if kind.optional}
                | _modules(saved, modules),
            )
        loaded.tag = check_value("tag", header["tag"], str | None)
        checkpoint = _restore(loaded, checkpoint)
        if any(swaps.values()):
            loaded.set(**swaps)
    except RlkitError:
        raise
    except Exception as error:
        raise CheckpointError(
            f"{checkpoint.path} does not hold an agent that can be loaded: {error!r:.400}."
        ) from error
    if not checkpoint.path.samefile(as_path(path)):
        loaded._folder = RunFolder.open(path, checkpoint.id)
    return loaded


def _restore(agent: Agent, checkpoint: Checkpoint) -> Checkpoint:
    """A live run's next save may remove files before they are taken. Then that one is restored."""
    for _ in range(_ATTEMPTS):
        check_state(checkpoint.state, agent._envs)
        try:
            saving.restore(agent, checkpoint.state)
        except (RlkitError, OSError):
            if saved_id(checkpoint.path) == checkpoint.id:
                raise
        else:
            return checkpoint
        before, checkpoint = checkpoint.header, read_checkpoint(checkpoint.path)
        if checkpoint.header | {"info": None} != before | {"info": None}:
            break
    raise CheckpointError(
        f"{checkpoint.path} was replaced while it was being loaded. Load it again, and if this "
        "repeats, raise save_every or stop the run."
    )


def _ask_for_code(
    header: Mapping[str, Any], env: Any, agent: type[Agent] | None, given: Mapping[str, Any]
) -> None:
    """Names at once all that has no name and was not given, so that one more call is enough."""
    saved = {"agent": header["agent"], **header["modules"]}
    supplied = {*given, *["agent"] * (agent is not None)}
    missing = {k: v["class"] for k, v in saved.items() if v["name"] is None and k not in supplied}
    if not missing:
        return
    facts = ", and ".join(f"its {key} is a {name}" for key, name in missing.items())
    arguments = [
        f"agent={name}" if key == "agent" else f"{key}=..." for key, name in missing.items()
    ]
    if env is None and header["env"]["train"] is None:
        arguments.append("env=...")
    raise ConfigError(
        f"A checkpoint holds no code, and {facts}, with no registered name. Pass the like, which "
        f"gets the saved state: rlkit.load(path, {', '.join(arguments)})."
    )


def _refuse_options(cls: Any, given: Mapping[str, Any]) -> None:
    options = {*declared_options(cls.Options)[0], "num_envs", "seed", "run_dir", "tag"}
    for name in given:
        if (ours := our_name(name, options)) in options:
            raise ConfigError(
                f"A loaded agent goes on as it was saved, so {name} cannot change. To start a new "
                f"run from its networks, write rlkit.load(path).finetune({ours}=...)."
            )


def _agent_class(saved: Mapping[str, Any], given: type[Agent] | None) -> type[Agent]:
    if given is not None:
        if not (isinstance(given, type) and issubclass(given, Agent)):
            raise ConfigError(f"agent must be a subclass of Agent, but got {given!r}.")
        return given
    return registry.saved("agent", saved["name"], saved["plugin"]).load()


def _options(cls: type[Agent], header: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the user gave, and those whose default has changed since."""
    saved = check_options(cls.__name__, cls.Options, from_json(header["options"]))
    return {
        name: value
        for name, value in saved.items()
        if name in header["explicit"] or value != getattr(cls.Options, name, ...)
    }


def _placed(saved: dict[str, Any], given: Mapping[str, Any], num_envs: int) -> dict[str, Any]:
    saved.pop("ray_address", None)
    options = moved(saved, given)
    for name in ("num_actors", "num_workers"):
        if given.get(name, 0) > num_envs:
            raise ConfigError(
                f"{name}={given[name]} needs as many envs, but the run keeps its num_envs="
                f"{num_envs}. Use fewer, or start a run with more envs from its networks: "
                "finetune(num_envs=...), or `rlkit train --from`."
            )
    return options


def _place_cold_tier(saved: dict[str, Any], given: Mapping[str, Any]) -> None:
    if set(given) != {"directory"} or "directory" not in saved:
        raise ConfigError(
            f"storage={dict(given)!r:.120} cannot take effect: loading changes only the directory "
            "of a hot/cold replay. For anything else, load the agent and call set(storage=...)."
        )
    saved["directory"] = given["directory"]


def _confine(storage: dict[str, Any], folder: Path) -> None:
    """Keeps the cold tier's saved `directory` only if it is in `folder`, or is the default."""
    if (directory := storage.get("directory")) is None:
        return
    place, usual = Path(directory).expanduser().resolve(), tempfile.gettempdir()
    if place != Path(usual).resolve() and not place.is_relative_to(folder.resolve()):
        storage["directory"] = None
        warnings.warn(
            f"The cold tier was in {directory!r:.200}, but a checkpoint may not choose where to "
            f"write, so from now on it is in {usual}. To choose its place, load with "
            "storage={'directory': DIR}, or give --set storage.directory=DIR.",
            RlkitWarning,
            stacklevel=3,
        )


def _replaces_logger(saved: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """One that has no name can be given again, like any module, and then gets its state."""
    unnamed = "logger" in saved and saved["logger"]["name"] is None
    return "logger" in given and not (unnamed and given["logger"] is not None)


def _modules(saved: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    for slot, module in given.items():
        if slot not in saved:
            raise ConfigError(f"The saved agent has no {slot!r} module. {suggest(slot, saved)}")
        name = saved[slot]["name"]
        if name is not None and type(module) is not type(module_from_json(saved[slot])):
            raise ConfigError(
                f"The saved {slot} is {name!r}, and its state would not fit {module!r}. "
                f"Load the agent as it is, then call set({slot}=...)."
            )
    return {slot: given[slot] if slot in given else _made(saved[slot]) for slot in saved}


def _made(saved: Mapping[str, Any]) -> Any:
    try:
        return module_from_json(saved)
    except ConfigError as error:
        if saved["kind"] == "logger":
            error.add_note("To do without it, load with logger=None, or --set logger=none.")
        raise
