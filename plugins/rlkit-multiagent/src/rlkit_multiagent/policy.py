"""The heads of a team: an actor and a critic for each policy."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Kernel, Network
from rlkit.common.options import Widths
from rlkit.kernels.mlp import Activation, Mlp
from rlkit.xploit.encoder import Encoder
from rlkit.xploit.policy import Policy
from rlkit_multiagent.distribution import TeamDistribution
from rlkit_multiagent.encoder import TeamEncoder, encoder_for
from rlkit_multiagent.parts import side_by_side
from rlkit_multiagent.team import Group, Team, check_groups
from rlkit_multiagent.turns import Turns


class TeamPolicy(Policy):
    """Each agent's actor reads only that agent's features. A subclass gives the critics."""

    sees_state: ClassVar[bool]
    feature_dims: list[int] | None = None  # for each policy

    def meet(self, encoder: Network, distribution: Network) -> None:
        if isinstance(encoder, TeamEncoder) and isinstance(distribution, TeamDistribution):
            check_groups(encoder)
            check_groups(distribution)
            self.feature_dims = [part.feature_dim for part in encoder.parts]
            self.head_dims = [part.head_dim for part in distribution.parts]

    def setup(self, context: Context) -> None:
        self.team = Team(context)
        if self.feature_dims is None:
            raise ConfigError(
                f"{type(self).__name__} needs a team's encoder and distribution. Give it to IPPO "
                "or MAPPO."
            )
        self.widths = self.team.by_agent(self.feature_dims)
        sizes = zip(self.feature_dims, self.head_dims, strict=True)
        self.parts = [self.head(outputs, inputs=n).orthogonal(0.01) for n, outputs in sizes]
        self.actor = nn.ModuleList(self.parts)
        self.critic = nn.ModuleList(map(self.new_critic, self.team.groups, self.feature_dims))

    def new_critic(self, group: Group, feature_dim: int) -> nn.Module:
        """A module from a group's `Turns` and the team's inputs to values (turns, 1)."""
        raise NotImplementedError

    def value_head(self, inputs: int) -> Mlp:
        """It starts at 0, as the core's does, so that no advantage is only its error."""
        head = self.head(1, inputs=inputs).orthogonal(last_gain=0)
        for bias in list(head.parameters())[1:-2:2]:
            nn.init.uniform_(bias, -0.1, 0.1)  # or an observation of zeros would give no gradient
        return head

    def forward(self, features: Tensor) -> Tensor:
        pairs = zip(self.team.by_agent(self.parts), features.split(self.widths, 1), strict=True)
        return torch.cat([head(own.contiguous()) for head, own in pairs], 1)

    def kernel(self) -> Kernel | None:
        return side_by_side([head.kernel() for head in self.team.by_agent(self.parts)], self.widths)


class LocalCritics(TeamPolicy):
    """A critic sees what the agent's actor sees."""

    sees_state = False

    def new_critic(self, group: Group, feature_dim: int) -> nn.Module:
        return _Local(self.value_head(feature_dim))


class CentralCritics(TeamPolicy):
    """A critic also sees the global state, who is present, and which agent it is judging.

    Without a state, it sees all observations. `state_encoder` encodes either: it is an encoder,
    its name or a torch module.
    """

    sees_state = True

    def __init__(
        self,
        hidden: Widths | None = None,
        activation: Activation | None = None,
        state_encoder: Any = None,
    ) -> None:
        super().__init__()

    def new_critic(self, group: Group, feature_dim: int) -> nn.Module:
        space: Any = self.context.obs.space
        view = Codec(space["state" if "state" in space.spaces else "agents"], "state")
        encoder = encoder_for(replace(group.context, obs=view), self.config["state_encoder"])
        head = self.value_head(feature_dim + encoder.feature_dim + 2 * len(self.team.names))
        return _Central(self.team, encoder, head)


class _Local(nn.Module):
    def __init__(self, head: Mlp) -> None:
        super().__init__()
        self.head = head

    def forward(self, turns: Turns, inputs: Tree) -> Tensor:
        return self.head(turns.features)


class _Central(nn.Module):
    def __init__(self, team: Team, encoder: Encoder, head: Mlp) -> None:
        super().__init__()
        self.team, self.encoder, self.head = team, encoder, head

    def forward(self, turns: Turns, inputs: Tree) -> Tensor:
        view = inputs["state"] if "state" in inputs else self._observations(inputs)
        shared = torch.cat([self.encoder(view), inputs["present"]], 1)
        who = nn.functional.one_hot(turns.agent, len(self.team.names)).float()
        return self.head(torch.cat([turns.features, shared.index_select(0, turns.row), who], 1))

    def _observations(self, inputs: Tree) -> Tree:
        """Everyone's, with zeros for the absent: normalised, a blank may be far from 0."""
        view = {}
        for agent, (name, codec) in enumerate(zip(self.team.names, self.team.obs, strict=True)):
            present, leaves = inputs["present"][:, agent], codec.flatten(inputs["agents"][name])
            kept = [leaf * present.reshape(-1, *[1] * (leaf.dim() - 1)) for leaf in leaves]
            view[name] = codec.unflatten(kept)
        return view
