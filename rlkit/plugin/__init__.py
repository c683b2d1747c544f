"""The registry of named modules, and the hook through which packages add to it."""

from rlkit.plugin.catalog import Entry, Registry
from rlkit.plugin.hookspecs import hookimpl

registry = Registry()

__all__ = ["Entry", "Registry", "hookimpl", "registry"]
