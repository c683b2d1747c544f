"""One registered name."""

import pkgutil
import sys
from dataclasses import dataclass
from importlib.resources import files
from operator import attrgetter
from typing import Any

from rlkit.common.errors import ConfigError
from rlkit.common.slots import SLOTS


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
        target = self._resolve()
        if self.kind != "recipe" and (needed := _lacking(self.kind, target)):
            raise ConfigError(
                f"The {self.kind} {self.name!r} of {self.plugin} is {target!r:.80}, but must be "
                f"{needed}. Correct its kind or its target in registry.add."
            )
        return target

    def _resolve(self) -> Any:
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
        """Whether this is the entry for `target`, found out without importing its module."""
        if not isinstance(self.target, str):
            return self.target is target
        module, _, attribute = self.target.partition(":")
        try:
            return attrgetter(attribute)(sys.modules[module]) is target
        except Exception:  # a module's own __getattr__ may raise anything
            return False


def _lacking(kind: str, target: Any) -> str | None:
    """What `target` would have to be, if it plainly is not of that kind."""
    is_class = isinstance(target, type)
    if kind == "agent" and not (is_class and hasattr(target, "Options")):
        return "a subclass of rlkit.agent.Agent"
    if kind == "exporter" and is_class and not hasattr(target, "write"):
        return "a class with the method write"
    if kind in SLOTS and is_class and getattr(target, "kind", None) != kind:
        return f"a subclass of rlkit's base class for the {kind} slot"
    return None if callable(target) else "a class or a function"
