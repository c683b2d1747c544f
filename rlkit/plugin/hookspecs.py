"""The hooks that a plugin can implement. Its entry point goes in the group `rlkit`."""

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from rlkit.plugin.catalog import Registry

PROJECT = "rlkit"
#: It rises when a hook or a kind is added. A plugin names the one that it needs as `RLKIT_API`.
API_VERSION = 1
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def rlkit_register(registry: "Registry") -> None:
    """Adds the plugin's modules with `registry.add(kind, name, target)`."""
