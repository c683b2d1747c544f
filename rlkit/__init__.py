"""Reinforcement learning from swappable modules. Importing this loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import RlkitError, RlkitWarning
from rlkit.common.schedules import Cosine, Exponential, Linear
from rlkit.common.version import __version__
from rlkit.plugin import hookimpl, registry

if TYPE_CHECKING:
    from rlkit.agent import load
    from rlkit.run import Callback

__all__ = [
    "Callback",
    "Cosine",
    "Exponential",
    "Linear",
    "RlkitError",
    "RlkitWarning",
    "__version__",
    "hookimpl",
    "load",
    "registry",
]

_LAZY = {"load": "agent", "Callback": "run"}
_PACKAGES = ("agent", "deploy", "env", "kernels", "rollout", "run", "xploit", "xplore")


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(importlib.import_module(f"rlkit.{_LAZY[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"rlkit.{name}")
    raise AttributeError(f"module 'rlkit' has no attribute {name!r}")
