"""Names to classes. Plugins are discovered at the first look-up."""

import re
import threading
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.internal import internal
from rlkit.common.slots import SLOTS
from rlkit.plugin.entry import Entry
from rlkit.plugin.packages import CORE, LIMIT, Plugin, canonical, installed

PROGRAM = "this program"  # the plugin of what a script adds


class Registry:
    """Everything that can be asked for by name."""

    kinds = ("agent", *SLOTS, "env", "exporter", "recipe")

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._plugins: dict[str, Plugin] | None = None
        self._adding_for = PROGRAM
        self._lock = threading.RLock()

    def add(self, kind: str, name: str, target: Any, *, summary: str | None = None) -> None:
        """Registers a class, or its import path as "package.module:Name" to load it lazily.

        An env is a function that makes one, and a recipe a `Path` or "package:file.toml".
        """
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ConfigError(f"{name!r} cannot name a module. Use snake case, like 'my_encoder'.")
        earlier = [e for e in self.entries(kind) if (e.plugin, e.name) == (self._adding_for, name)]
        _check_target(kind, name, target)
        if earlier and self._adding_for != PROGRAM:
            raise ConfigError(f"it adds the {kind} {name!r} twice")
        for entry in earlier:
            self._entries.remove(entry)  # as when a notebook's cell runs again
        if summary is None:
            doc = target.__doc__ if callable(target) else None
            summary = (doc or "").strip().partition("\n")[0].rstrip(".")
        self._entries.append(Entry(kind, name, target, self._adding_for, str(summary)))

    def entries(self, kind: str) -> list[Entry]:
        if kind not in self.kinds:
            raise ConfigError(f"There is no kind {kind!r:.80}. {suggest(str(kind), self.kinds)}")
        self._discover()
        return sorted((e for e in self._entries if e.kind == kind), key=lambda e: e.name)

    @internal
    def added_by(self, plugin: str) -> list[Entry]:
        """A plugin's entries of every kind."""
        return [e for kind in self.kinds for e in self.entries(kind) if e.plugin == plugin]

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries(kind)})

    def get(self, kind: str, name: str) -> Any:
        """What is registered as `name`, in any letter case. "plugin:name" picks between two."""
        return self.entry(kind, name).load()

    def entry(self, kind: str, name: str) -> Entry:
        """Like `get`, but it imports nothing."""
        found = self.matches(kind, name)
        if len(found) > 1:
            choices = " or ".join(repr(entry.qualified) for entry in found)
            raise ConfigError(f"More than one plugin has the {kind} {name!r}. Say {choices}.")
        if not found:
            known = [e.qualified if ":" in name else e.name for e in self.entries(kind)]
            raise ConfigError(
                f"There is no {kind} {name!r:.80}. {suggest(name, known)}{self.absences()}"
            )
        return found[0]

    def matches(self, kind: str, name: str) -> list[Entry]:
        """All that `name` could mean."""
        plugin, _, bare = name.rpartition(":")
        plugin, bare = canonical(plugin), bare.strip().lower().replace("-", "_")
        return [e for e in self.entries(kind) if e.name == bare and plugin in ("", e.plugin)]

    @internal
    def prefer(self, kind: str, name: str, plugin: str = CORE) -> str:
        """`name` as `plugin` means it: qualified, if another plugin has the same one."""
        found = self.matches(kind, name)
        own = [entry for first in (plugin, CORE) for entry in found if entry.plugin == first]
        return own[0].qualified if own and len(found) > 1 else name

    @internal
    def saved(self, kind: str, name: str, plugin: str) -> Entry:
        """What a file names. It may have moved between a script and a plugin, but no further."""
        found = self.matches(kind, name)
        same = [entry for entry in found if entry.plugin == plugin]
        moved = [e for e in found if PROGRAM in (e.plugin, plugin) and e.plugin != CORE]
        if len(same or moved) == 1:
            return (same or moved)[0]
        raise ConfigError(f"The saved {kind} {name!r:.80} {self._whereabouts(plugin)}")

    def find(self, kind: str, target: Any) -> Entry | None:
        """The entry under which `target` is registered: rlkit's own, if others name it too."""
        entries = sorted(self.entries(kind), key=lambda entry: entry.plugin != CORE)
        return next((entry for entry in entries if entry.refers_to(target)), None)

    @property
    def plugins(self) -> list[Plugin]:
        """The installed plugins, whether they loaded or not."""
        return [plugin for plugin in self._discover().values() if plugin.name != CORE]

    @internal
    def absences(self) -> str:
        """For the end of an error about a missing name: the plugins that may have it."""
        text = "".join(f" The plugin {p.name} failed: {p.error}." for p in self.plugins if p.error)
        if disabled := [plugin.name for plugin in self.plugins if not plugin.enabled]:
            text += f" {LIMIT} leaves out {', '.join(disabled)}."
        return text

    def _whereabouts(self, name: str) -> str:
        if name == PROGRAM:
            return "was registered by a script. Call rlkit.registry.add for it before loading."
        plugin, origin = self._discover().get(name), f"comes from the package {name}"
        if plugin is None:
            return f"{origin}, which is not installed. Install it."
        if plugin.error:
            return f"{origin}, which failed to load: {plugin.error}."
        if not plugin.enabled:
            return f"{origin}, which {LIMIT} leaves out. Add it there."
        return f"{origin}, but version {plugin.version} has no such name. Install one that has."

    def _discover(self) -> dict[str, Plugin]:
        with self._lock:
            if self._plugins is None:
                found = installed()
                self._plugins = {}  # from here on, the hooks' own look-ups find what there is
                try:
                    for plugin in found:
                        self._plugins[plugin.name] = self._load(plugin)
                except BaseException:  # such as Ctrl-C in a slow import
                    self._plugins, self._entries = None, []
                    raise
                for plugin in filter(lambda plugin: plugin.error, self._plugins.values()):
                    message = f"The plugin {plugin.name} is left out. {plugin.error}"
                    warnings.warn(message, RlkitWarning, stacklevel=2)
            return self._plugins

    def _load(self, plugin: Plugin) -> Plugin:
        """A plugin that fails adds nothing."""
        before, self._adding_for = list(self._entries), plugin.name
        try:
            if plugin.enabled:
                plugin.register(self)
        except (Exception, SystemExit) as error:
            self._entries = before
            reason = " ".join(str(error).split()).rstrip(".")
            return replace(plugin, error=f"{type(error).__name__}: {reason}")
        finally:
            self._adding_for = PROGRAM
        return plugin


def _check_target(kind: str, name: str, target: Any) -> None:
    is_lazy = isinstance(target, str) and ":" in target
    if kind == "recipe" and not (is_lazy or isinstance(target, Path)):
        raise ConfigError(f"{name!r} must be a Path or 'package:file.toml', but got {target!r}.")
    if kind != "recipe" and not (is_lazy or callable(target)):
        raise ConfigError(f"{name!r} must be a class or 'module:Name', but got {target!r}.")
    if isinstance(target, type) and (own := getattr(target, "kind", kind)) != kind and own in SLOTS:
        raise ConfigError(f"{name!r} is added as {kind}, but {target.__name__}'s kind is {own}.")
