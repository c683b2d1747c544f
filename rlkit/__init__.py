"""Reinforcement learning from swappable modules. Importing this loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import MissingExtraError, RlkitError, RlkitWarning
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
_PACKAGES = {"agent", "deploy", "env", "hub", "kernels", "language", "rollout", "run"}
_PACKAGES |= {"benchmark", "copilot", "doctor", "evaluation", "report"}
_PACKAGES |= {"testing", "xploit", "xplore"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY and name not in _PACKAGES:
        raise AttributeError(f"module 'rlkit' has no attribute {name!r}")
    try:
        package = importlib.import_module(f"rlkit.{_LAZY.get(name, name)}")
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise MissingExtraError(
            f"rlkit.{name} needs torch, as all agents and checkpoints do. Install rlkit-core with "
            "its dependencies, or open an exported file with rlkit.deploy.load."
        ) from error
    return getattr(package, name) if name in _LAZY else package
