"""The registry of named modules, and the hook through which packages add to it."""

from rlkit.plugin.catalog import Registry
from rlkit.plugin.hookspecs import API_VERSION, hookimpl

registry = Registry()

__all__ = ["API_VERSION", "Registry", "hookimpl", "registry"]
