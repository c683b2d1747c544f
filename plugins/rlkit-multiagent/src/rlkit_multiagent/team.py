"""Who is in a team, and which of them share a policy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, TypeVar

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError, suggest
from rlkit.common.module import Context
from rlkit.common.seeding import derive_seed
from rlkit_multiagent.layout import is_team

Sharing = Literal["by_role", "shared", "separate"] | tuple[tuple[str, ...], ...]
T = TypeVar("T")


@dataclass(frozen=True)
class Group:
    """Agents that share a policy, and what its modules are built against."""

    names: tuple[str, ...]
    agents: tuple[int, ...]  # their places in the team
    context: Context  # with one agent's spaces


class Team:
    """The agents in the spaces of a `TeamEnv`, grouped by the option `policies`."""

    def __init__(self, context: Context) -> None:
        seen: Any = context.obs.space
        taken: Any = context.action.space
        if not is_team(seen):
            raise SpaceError(
                f"A team needs a PettingZoo parallel env, but this one observes {context.obs}. "
                "Give an id such as 'pettingzoo/mpe2/simple_spread_v4' or a function that makes "
                "one, with no wrapper that changes observations. For one agent, use PPO."
            )
        self.names: list[str] = list(seen["agents"].keys())
        self.obs = [Codec(seen["agents"][name]) for name in self.names]
        self.actions = [ActionCodec(taken[name]) for name in self.names]
        self.action_columns = columns([codec.width for codec in self.actions])
        self.mask_columns = columns([codec.mask_width for codec in self.actions])
        self.groups = [
            self._make_group(agents, context)
            for agents in self._partition(context.options.get("policies", "by_role"))
        ]
        found = {a: number for number, group in enumerate(self.groups) for a in group.agents}
        self.group_of = [found[agent] for agent in range(len(self.names))]

    def place(self, name: Any) -> int:
        if str(name) not in self.names:
            raise ConfigError(f"The env has no agent {name!r}. {suggest(str(name), self.names)}")
        return self.names.index(str(name))

    def by_agent(self, by_group: Sequence[T]) -> list[T]:
        return [by_group[number] for number in self.group_of]

    def _partition(self, policies: Sharing) -> list[list[int]]:
        everyone = list(range(len(self.names)))
        if policies == "shared":
            return [everyone]
        if policies == "separate":
            return [[agent] for agent in everyone]
        if policies == "by_role":
            return _classes(everyone, lambda a: (_role(self.names[a]), *self._spaces_of(a)))
        groups = [sorted(map(self.place, names)) for names in policies]
        if not all(groups) or sorted(a for group in groups for a in group) != everyone:
            raise ConfigError(
                f"policies={list(map(list, policies))} must name each of {', '.join(self.names)} "
                "once, and have no empty group."
            )
        return sorted(groups)

    def _make_group(self, agents: list[int], context: Context) -> Group:
        first, names = agents[0], tuple(self.names[agent] for agent in agents)
        for other in agents:
            if self._spaces_of(other) != self._spaces_of(first):
                raise SpaceError(
                    f"{names[0]} and {self.names[other]} cannot share a policy: their spaces are "
                    f"{self._spaces_of(first)} and {self._spaces_of(other)}. Use "
                    "policies='by_role' or 'separate'."
                )
        own = replace(context, obs=self.obs[first], action=self.actions[first])
        return Group(names, tuple(agents), replace(own, seed=derive_seed(context.seed, first)))

    def _spaces_of(self, agent: int) -> tuple[Any, Any]:
        return self.obs[agent].space, self.actions[agent].space


def check_groups(module: Any) -> None:
    """Refuses a trained module from a team that shared its policies differently."""
    built_for, wanted = ([g.names for g in t.groups] for t in (module.team, Team(module.context)))
    if built_for != wanted:
        raise ConfigError(
            f"The {module.kind} was built for the policies {built_for}, but here they are "
            f"{wanted}. Keep `policies` as it was, or start a new agent."
        )


def columns(widths: Sequence[int]) -> list[slice]:
    """Where parts of these widths are, once they are put side by side."""
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def _role(name: str) -> str:
    """PettingZoo calls its agents "role_0", "role_1" and so on."""
    return re.sub(r"\d+$", "", name)


def _classes(items: list[int], key: Callable[[int], Any]) -> list[list[int]]:
    """The items with equal keys, which need not be hashable."""
    keys, found = [key(item) for item in items], dict[int, list[int]]()
    for item, own in zip(items, keys, strict=True):
        found.setdefault(keys.index(own), []).append(item)
    return list(found.values())
