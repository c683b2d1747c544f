"""A state-space planner for rlkit, and a memory task. Importing this loads no torch."""

import pkgutil
from typing import TYPE_CHECKING, Any

import rlkit
from rlkit.plugin import Registry

if TYPE_CHECKING:
    from rlkit_s5.planner import S5Planner
    from rlkit_s5.recall import Recall

__all__ = ["Recall", "S5Planner"]

RLKIT_API = 1
_PATHS = {"S5Planner": "rlkit_s5.planner:S5Planner", "Recall": "rlkit_s5.recall:Recall"}


@rlkit.hookimpl
def rlkit_register(registry: Registry) -> None:
    registry.add("planner", "s5", _PATHS["S5Planner"], summary="Linear state-space layers (S5)")
    registry.add("env", "recall", _PATHS["Recall"], summary="Name a cue from 30 steps ago")
    for agent in ("ppo", "dqn"):
        path = f"rlkit_s5:recipes/{agent}.toml"
        registry.add("recipe", agent, path, summary=f"Settings for {agent} with s5 on recall")


def __getattr__(name: str) -> Any:
    if name not in _PATHS:
        raise AttributeError(f"module 'rlkit_s5' has no attribute {name!r}")
    return pkgutil.resolve_name(_PATHS[name])
