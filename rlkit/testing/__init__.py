"""Checks that a module, an agent or a plugin does what rlkit expects of it."""

from rlkit.testing.public import private_uses

__all__ = ["private_uses"]
