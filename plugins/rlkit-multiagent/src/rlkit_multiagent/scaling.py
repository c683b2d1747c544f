"""The statistics of a team's observations and rewards, in which absent agents have no part."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn

from rlkit.agent import RewardScale
from rlkit.common.codec import Codec, Leaves, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.moments import RunningMoments
from rlkit.common.network import Kernel
from rlkit.common.transitions import Transitions
from rlkit.xploit.inputs import Inputs
from rlkit_multiagent.team import Team, columns


class TeamInputs(Inputs):
    """An `Inputs` for each policy, and one for the global state."""

    def __init__(self, context: Context, normalize: bool, with_state: bool) -> None:
        super().__init__(context.obs)
        self.team = Team(context)
        space: Any = context.obs.space
        self.parts = [_inputs(group.context.obs, normalize) for group in self.team.groups]
        self.state: Inputs | None = None
        if with_state and "state" in space.spaces:
            self.state = _inputs(Codec(space["state"], "state"), normalize)
        self.shared = nn.ModuleList(self.parts)
        if normalize and not self.moments:
            raise ConfigError(
                "normalize_obs=True would do nothing: the agents see only images and choices. "
                "Leave it out."
            )

    def forward(self, obs: Tree) -> Tree:
        pairs = zip(self.team.names, self.team.by_agent(self.parts), strict=True)
        agents = {name: part(obs["agents"][name]) for name, part in pairs}
        state = {} if self.state is None else {"state": self.state(obs["state"])}
        return {**obs, "agents": agents, "present": obs["present"].float(), **state}

    def kernel(self) -> Kernel | None:
        kernels: list[Any] = [part.kernel() for part in self.team.by_agent(self.parts)]
        if None in kernels:
            return None
        own = columns([len(codec.leaves) for codec in self.team.obs])  # their leaves come first
        pairs = list(zip(kernels, own, strict=True))
        return lambda obs: np.concatenate([f(obs[leaves]) for f, leaves in pairs], 1)

    def observe(self, obs: Leaves) -> None:
        tree = self.codec.unflatten(obs)
        for agent, part in enumerate(self.team.by_agent(self.parts)):
            if (present := tree["present"][:, agent] > 0).any():
                leaves = part.codec.flatten(tree["agents"][self.team.names[agent]])
                part.observe([leaf[present] for leaf in leaves])
        if self.state is not None:
            self.state.observe(self.state.codec.flatten(tree["state"]))

    @property
    def moments(self) -> dict[str, RunningMoments]:
        """By the key of the team's leaf. Agents that share a policy have the same object."""
        pairs = zip(self.team.names, self.team.by_agent(self.parts), strict=True)
        named = [(f"agents.{name}", part) for name, part in pairs]
        return {
            f"obs.{path}{key.removeprefix(part.codec.name)}": moments
            for path, part in named + ([] if self.state is None else [("state", self.state)])
            for key, moments in part.moments.items()
        }

    def statistics(self) -> dict[str, Any]:
        return {str(number): part.statistics() for number, part in enumerate(self._all())}

    def load_statistics(self, state: Mapping[str, Any]) -> None:
        for number, part in enumerate(self._all()):
            part.load_statistics(state[str(number)])

    def _all(self) -> list[Inputs]:
        return self.parts if self.state is None else [*self.parts, self.state]


class TeamRewardScale(RewardScale):
    """The spread of single agents' returns. That of their sum would be 0 in a zero-sum game."""

    def __init__(self, context: Context, gamma: float) -> None:
        self.codec, self.size = context.obs, len(Team(context).names)
        super().__init__(context.num_envs * self.size, gamma)

    def observe(self, rows: Transitions) -> None:
        before, after = self.codec.unflatten(rows.obs), self.codec.unflatten(rows.next_obs)
        turns = row, agent = before["present"].nonzero()
        streams = rows.env[row] * self.size + agent
        self.track(streams, after["reward"][turns], before["joined"][turns])


def _inputs(codec: Codec, normalize: bool) -> Inputs:
    can = any(leaf.kind == "Box" and not leaf.is_image for leaf in codec.leaves)
    return Inputs(codec, normalize and can)
