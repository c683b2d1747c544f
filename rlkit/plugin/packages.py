"""Finds the installed plugins, and calls their hooks."""

import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from typing import TYPE_CHECKING

import pluggy

from rlkit.common.errors import ConfigError, RlkitWarning, suggest
from rlkit.common.version import __version__
from rlkit.plugin import hookspecs

if TYPE_CHECKING:
    from rlkit.plugin.catalog import Registry

CORE = "rlkit"
LIMIT = "RLKIT_PLUGINS"


@dataclass(frozen=True)
class Plugin:
    """An installed package with an entry point in the group `rlkit`."""

    name: str
    version: str
    points: Sequence[metadata.EntryPoint] = field(default=(), repr=False, compare=False)
    enabled: bool = True  # whether RLKIT_PLUGINS lets it load
    error: str | None = None  # why it failed to

    @property
    def status(self) -> str:
        return "failed" if self.error else "loaded" if self.enabled else "disabled"

    def register(self, registry: "Registry") -> None:
        """With a manager of its own, so that a fault in one plugin cannot reach another."""
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        for point in self.points:
            if not manager.is_registered(module := point.load()):
                _check_api(getattr(module, "RLKIT_API", 1))
                manager.register(module, point.name)
        manager.check_pending()
        if not manager.hook.rlkit_register.get_hookimpls():
            raise ConfigError("it has no rlkit_register marked with @rlkit.hookimpl")
        manager.hook.rlkit_register(registry=registry)


def installed() -> list[Plugin]:
    """rlkit itself, and then the others by name. None of them is imported."""
    points: dict[tuple[str, str], list[metadata.EntryPoint]] = {}
    for point in metadata.entry_points(group=hookspecs.PROJECT):
        name, version = (point.dist.name, point.dist.version) if point.dist else ("", "")
        points.setdefault((canonical(name or point.name), version or ""), []).append(point)
    wanted = _wanted({name for name, _ in points})
    own = metadata.EntryPoint(CORE, "rlkit.plugin.builtin", hookspecs.PROJECT)
    others = (Plugin(*key, points[key], key[0] in wanted) for key in sorted(points))
    return [Plugin(CORE, __version__, [own]), *others]


def canonical(package: str) -> str:
    """A package's name as pip compares it."""
    return re.sub(r"[-_.]+", "-", package.strip()).lower()


def _wanted(names: set[str]) -> Iterable[str]:
    if (text := os.environ.get(LIMIT)) is None:
        return names
    listed = {canonical(name) for name in re.split(r"[\s,;]+", text) if name} - {"none", CORE}
    for name in sorted(listed - names):
        problem = f"{LIMIT} names {name}, which is not an installed plugin."
        warnings.warn(f"{problem} {suggest(name, names)}", RlkitWarning, stacklevel=2)
    return listed


def _check_api(needed: object) -> None:
    if type(needed) is not int or needed < 1:
        raise ConfigError(f"its RLKIT_API must be a whole number from 1, but is {needed!r}")
    if needed > hookspecs.API_VERSION:
        raise ConfigError(
            f"it needs version {needed} of the hook API, and rlkit {__version__} has version "
            f"{hookspecs.API_VERSION}. Upgrade rlkit-core"
        )
