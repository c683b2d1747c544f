"""Names to classes. Plugins are discovered at the first look-up."""

import pkgutil
import re
import sys
import warnings
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import pluggy

from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.slots import SLOTS
from rlkit.plugin import builtin, hookspecs


@dataclass(frozen=True)
class Entry:
    """One registered name. `target` is the object, or "package.module:Name" to import on demand."""

    kind: str
    name: str
    target: Any
    plugin: str
    summary: str

    def load(self) -> Any:
        if not isinstance(self.target, str):
            return self.target
        try:
            return pkgutil.resolve_name(self.target)
        except Exception as error:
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


class Registry:
    """Everything that can be asked for by name."""

    kinds = ("agent", *SLOTS, "env", "exporter")

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._failures: dict[str, str] = {}
        self._discovered = False
        self._adding_for = "this program"

    def add(self, kind: str, name: str, target: Any, *, summary: str | None = None) -> None:
        """Registers a class, or its import path as "package.module:Name" to load it lazily."""
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ConfigError(f"{name!r} cannot name a module. Use snake case, like 'my_encoder'.")
        if not (callable(target) or (isinstance(target, str) and ":" in target)):
            raise ConfigError(f"{name!r} must be a class or 'module:Name', but got {target!r}.")
        for entry in self.entries(kind):
            if entry.name == name and entry.plugin == self._adding_for:
                self._entries.remove(entry)  # as when a notebook's cell runs again
        if summary is None:
            doc = None if isinstance(target, str) else target.__doc__
            summary = (doc or "").strip().partition("\n")[0].rstrip(".")
        self._entries.append(Entry(kind, name, target, self._adding_for, summary))

    def entries(self, kind: str) -> list[Entry]:
        if kind not in self.kinds:
            raise ConfigError(f"There is no kind {kind!r}. {suggest(str(kind), self.kinds)}")
        self._discover()
        return sorted((e for e in self._entries if e.kind == kind), key=lambda e: e.name)

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries(kind)})

    def get(self, kind: str, name: str) -> Any:
        """What is registered as `name`, in any letter case. "plugin:name" picks between two."""
        plugin, _, bare = name.strip().rpartition(":")
        bare = bare.lower().replace("-", "_")
        found = [e for e in self.entries(kind) if e.name == bare and plugin in ("", e.plugin)]
        if len(found) > 1:
            choices = " or ".join(repr(f"{entry.plugin}:{bare}") for entry in found)
            raise ConfigError(f"More than one plugin has the {kind} {name!r}. Say {choices}.")
        if not found:
            broken = "".join(f" The plugin {p} failed: {why}." for p, why in self.failures.items())
            raise ConfigError(
                f"There is no {kind} {name!r}. {suggest(name, self.names(kind))}{broken}"
            )
        return found[0].load()

    def find(self, kind: str, target: Any) -> Entry | None:
        """The entry under which `target` is registered."""
        return next((entry for entry in self.entries(kind) if entry.refers_to(target)), None)

    @property
    def failures(self) -> dict[str, str]:
        """Why each broken plugin could not be loaded."""
        self._discover()
        return dict(self._failures)

    def _discover(self) -> None:
        if self._discovered:
            return
        self._discovered = True
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        self._load(manager, "rlkit", metadata.EntryPoint("", builtin.__name__, ""))
        for point in sorted(metadata.entry_points(group=hookspecs.PROJECT), key=lambda p: p.name):
            self._load(manager, point.dist.name if point.dist else point.name, point)

    def _load(self, manager: pluggy.PluginManager, name: str, point: metadata.EntryPoint) -> None:
        """Runs one plugin's hook alone, so that its entries and its failure carry its name."""
        before, outer = list(self._entries), self._adding_for
        self._adding_for = name
        try:
            others = manager.get_plugins()
            manager.register(point.load(), f"{name}:{point.name}")
            manager.check_pending()
            hook = manager.subset_hook_caller("rlkit_register", others)
            if not hook.get_hookimpls():
                raise ConfigError("it has no rlkit_register marked with @rlkit.hookimpl")
            hook(registry=self)
        except Exception as error:
            manager.unregister(name=f"{name}:{point.name}")
            self._entries = before
            self._failures[name] = f"{type(error).__name__}: {error}"
            warnings.warn(f"The plugin {name} is left out. {self._failures[name]}", RlkitWarning, 2)
        finally:
            self._adding_for = outer
