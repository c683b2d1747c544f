"""IPPO and MAPPO for rlkit, on PettingZoo parallel envs. Importing this loads no torch."""

import pkgutil
from typing import TYPE_CHECKING, Any

import rlkit
from rlkit.plugin import Registry

if TYPE_CHECKING:
    from rlkit_multiagent.agents import IPPO, MAPPO
    from rlkit_multiagent.distribution import TeamDistribution
    from rlkit_multiagent.encoder import TeamEncoder
    from rlkit_multiagent.env import TeamEnv
    from rlkit_multiagent.policy import CentralCritics, LocalCritics

__all__ = [
    "IPPO",
    "MAPPO",
    "CentralCritics",
    "LocalCritics",
    "TeamDistribution",
    "TeamEncoder",
    "TeamEnv",
]

RLKIT_API = 1
_ENTRIES = [
    ("agent", "ippo", "agents:IPPO", "PPO for each agent of a team, on its own observations"),
    ("agent", "mappo", "agents:MAPPO", "IPPO with critics that see the global state"),
    ("encoder", "team", "encoder:TeamEncoder", "An encoder for each policy of a team"),
    ("policy", "local_critics", "policy:LocalCritics", "The heads of ippo"),
    ("policy", "central_critics", "policy:CentralCritics", "The heads of mappo"),
    ("distribution", "team", "distribution:TeamDistribution", "One for each policy of a team"),
    ("env", "pettingzoo", "suite:make", "Parallel envs, as pettingzoo/mpe2/simple_spread_v4"),
]
_PATHS = {path.partition(":")[2]: path for *_, path, _ in _ENTRIES} | {"TeamEnv": "env:TeamEnv"}


@rlkit.hookimpl
def rlkit_register(registry: Registry) -> None:
    for kind, name, path, summary in _ENTRIES:
        registry.add(kind, name, f"rlkit_multiagent.{path}", summary=summary)
    for agent in ("ippo", "mappo"):
        path = f"rlkit_multiagent:recipes/{agent}.toml"
        registry.add("recipe", agent, path, summary=f"Settings for {agent} on simple_spread")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'rlkit_multiagent' has no attribute {name!r}")
    return pkgutil.resolve_name(f"rlkit_multiagent.{_PATHS[name]}")
