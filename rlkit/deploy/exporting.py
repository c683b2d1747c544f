"""`export`: picks an exporter by the file's suffix, and has it write safely."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from rlkit.common.errors import ConfigError
from rlkit.common.options import check_options
from rlkit.deploy.paths import PathLike, as_path, staged
from rlkit.plugin import registry

if TYPE_CHECKING:
    from rlkit.xploit.actor import Actor


class Exporter(Protocol):
    """A class registered under the kind "exporter". Its constructor takes `export`'s options."""

    def write(self, actor: "Actor", path: Path) -> None:
        """Writes `path`, and any files beside it. They are put in place only if this returns."""


def export(actor: "Actor", path: PathLike, **options: Any) -> Path:
    """Writes the whole policy, from raw observation to environment action, and returns the path.

    The suffix picks the format: `.onnx`, or `.engine` for TensorRT. The actor is left as it was,
    and so is an existing file if anything fails.
    """
    path = as_path(path)
    name, known = path.suffix.removeprefix(".").lower(), registry.names("exporter")
    if name not in known:
        suffixes = " or ".join(f".{suffix}" for suffix in known)
        raise ConfigError(
            f"Cannot export to {path}: its suffix must name a format. End it with {suffixes}."
        )
    cls = registry.get("exporter", name)
    exporter: Exporter = cls(**check_options(f"The .{name} exporter", cls, options))
    with staged(path) as draft:
        exporter.write(actor, draft)
    return path
