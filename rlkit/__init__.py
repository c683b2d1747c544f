"""Reinforcement learning from swappable modules. Importing this loads no torch."""

from rlkit.common.errors import RlkitError

__all__ = ["RlkitError"]
__version__ = "0.1.0"
