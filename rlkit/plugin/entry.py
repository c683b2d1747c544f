"""One registered name."""

import pkgutil
import sys
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from rlkit.common.errors import ConfigError


@dataclass(frozen=True)
class Entry:
    """`target` is the object, or "package.module:Name" to import on demand.

    A recipe's is the path of a file, or "package:file.toml".
    """

    kind: str
    name: str
    target: Any
    plugin: str
    summary: str

    @property
    def qualified(self) -> str:
        return f"{self.plugin}:{self.name}"

    def load(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        try:
            if self.kind == "recipe":
                package, _, file = self.target.partition(":")
                return files(package).joinpath(file)
            return pkgutil.resolve_name(self.target)
        except (Exception, SystemExit) as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            raise ConfigError(
                f"The {self.kind} {self.name!r} of {self.plugin} cannot be imported: {error!r}."
                + (f" Install the package that has {missing}." if missing else "")
            ) from error

    def refers_to(self, target: Any) -> bool:
        """Whether this is the entry for `target`, found out without importing anything."""
        if not isinstance(self.target, str):
            return self.target is target
        module, _, attribute = self.target.partition(":")
        return getattr(sys.modules.get(module), attribute, None) is target
