"""Makes, describes and copies environments. Importing this loads no torch."""

from rlkit.env.source import EnvSource

__all__ = ["EnvSource"]
