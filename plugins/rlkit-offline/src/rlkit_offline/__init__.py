"""Offline reinforcement learning on Minari data sets. Importing this loads no torch."""

import importlib
from typing import TYPE_CHECKING, Any

import rlkit

if TYPE_CHECKING:
    from rlkit_offline.agent import OfflineAgent, OfflineOptions
    from rlkit_offline.bc import BC
    from rlkit_offline.iql import IQL
    from rlkit_offline.logger import MinariLogger
    from rlkit_offline.playing import record
    from rlkit_offline.policies import ActorOnly, ActorQV
    from rlkit_offline.td3_bc import TD3BC

__all__ = [
    "BC",
    "IQL",
    "TD3BC",
    "ActorOnly",
    "ActorQV",
    "MinariLogger",
    "OfflineAgent",
    "OfflineOptions",
    "record",
]

RLKIT_API = 1

_HOMES = {"BC": "bc", "IQL": "iql", "TD3BC": "td3_bc", "MinariLogger": "logger"}
_HOMES |= {"ActorOnly": "policies", "ActorQV": "policies", "record": "playing"}
_HOMES |= {"OfflineAgent": "agent", "OfflineOptions": "agent"}
_REGISTERED = [
    ("agent", "bc", "BC", "Behaviour cloning from a data set"),
    ("agent", "td3_bc", "TD3BC", "TD3 held near a data set's actions"),
    ("agent", "iql", "IQL", "Implicit Q-learning from a data set"),
    ("policy", "actor_only", "ActorOnly", "An actor with no critic"),
    ("policy", "actor_qv", "ActorQV", "An actor, two Q critics and a V critic"),
    ("logger", "minari", "MinariLogger", "Records training as a Minari data set"),
]


@rlkit.hookimpl
def rlkit_register(registry: Any) -> None:
    for kind, name, cls, summary in _REGISTERED:
        registry.add(kind, name, f"{__name__}.{_HOMES[cls]}:{cls}", summary=summary)
        if kind == "agent":
            registry.add("recipe", name, f"{__name__}:recipes/{name}.toml", summary="Pendulum-v1")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
