"""The registry of named modules, and the hook through which packages add to it."""

from rlkit.plugin.catalog import Registry
from rlkit.plugin.entry import Entry
from rlkit.plugin.hookspecs import API_VERSION, hookimpl
from rlkit.plugin.packages import Plugin

registry = Registry()

__all__ = ["API_VERSION", "Entry", "Plugin", "Registry", "hookimpl", "registry"]
