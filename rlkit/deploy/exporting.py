"""`export`: picks an exporter by the file's suffix, and has it write safely."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, is_dataclass, replace
from inspect import isfunction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rlkit.common.codec import Codec, Leaves, Tree
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.options import check_options, check_value
from rlkit.deploy.paths import PathLike, as_path, staged
from rlkit.deploy.recording import Observations
from rlkit.deploy.report import Exported, Verification
from rlkit.plugin import registry

if TYPE_CHECKING:
    from rlkit.xploit.actor import Actor


class Contestant(Protocol):
    """What can play an agent's episodes in its place, as a `DeployedPolicy` can."""

    deterministic: bool

    def player(self, seed: int) -> Callable[[Leaves, np.ndarray | None, Any], Leaves]:
        """From checked (obs, mask, first) to the action, with a memory and noise of its own."""


@dataclass(frozen=True)
class Trained:
    """What an exporter is given: an actor, and whatever there is to check a file with."""

    actor: "Actor"
    observations: Observations | None = None
    #: Its "name", its "recipe" and the agent's "seed"; and "part" if the actor is one of a team.
    env: Mapping[str, Any] | None = None
    #: The mean returns of the agent and of a file's policy, over that many of the same episodes.
    compare: Callable[[Contestant, int], tuple[float, float]] | None = None


class Exporter(Protocol):
    """A class registered under the kind "exporter". Its constructor takes `export`'s options."""

    def write(self, trained: Trained, path: Path) -> Verification | None:
        """Writes `path`, and any files beside it. They are put in place only if this returns."""


def export(
    source: "Trained | Actor",
    path: PathLike,
    *,
    observations: Tree = None,
    exporter: str | None = None,
    **options: Any,
) -> Exported:
    """Writes the whole policy, from raw observation to environment action, and checks the file.

    The suffix picks the format: `.onnx`, or `.engine` for TensorRT. `observations`, a batch in time
    order, replaces those that were recorded. The actor is left as it was, and so is an existing
    file if anything fails. `exporter` names one, as "plugin:name" where two have a suffix.
    """
    path, trained = as_path(path), source if isinstance(source, Trained) else Trained(source)
    name, known = path.suffix.removeprefix(".").lower(), registry.names("exporter")
    if (exporter := check_value("exporter", exporter, str | None)) is None and name not in known:
        suffixes = " or ".join(f".{suffix}" for suffix in known)
        raise ConfigError(
            f"Cannot export to {path}: its suffix must name a format. End it with {suffixes}."
            + registry.absences()
        )
    if observations is not None:
        trained = replace(trained, observations=_given(trained.actor.obs_codec, observations))
    cls = _choose(name, exporter)
    init = cls.__init__ if isfunction(cls.__init__) and not is_dataclass(cls) else cls
    writer: Exporter = cls(**check_options(f"The .{name} exporter", init, options))
    with staged(path) as draft:
        verification = writer.write(trained, draft)
    return Exported(path, verification)


def _choose(suffix: str, exporter: str | None) -> Any:
    try:
        entry = registry.entry("exporter", exporter or suffix)
    except ConfigError as error:
        error.add_note("That is the option exporter, as in exporter='rlkit:onnx'.")
        raise
    if entry.name != suffix:
        raise ConfigError(f"The exporter {exporter} writes .{entry.name} files. Use that suffix.")
    return entry.load()


def _given(codec: Codec, observations: Tree) -> Observations:
    obs, batched = codec.accept(observations)
    if not batched or not len(obs[0]):
        raise SpaceError("observations must be a batch with some rows. Stack them on a first axis.")
    return Observations(obs, None, np.arange(len(obs[0])) == 0)
