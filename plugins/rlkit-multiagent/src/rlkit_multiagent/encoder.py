"""The encoder of a team."""

from typing import Any

import torch
from torch import Tensor, nn

from rlkit.common.codec import Tree
from rlkit.common.module import Context
from rlkit.common.network import Kernel, kernel_of
from rlkit.xploit.encoder import Encoder, TorchEncoder, default_encoder
from rlkit_multiagent.parts import copy_for, side_by_side
from rlkit_multiagent.team import Team


class TeamEncoder(Encoder):
    """A copy of `each` for each policy, which encodes one agent's observation at a time.

    `each` is an encoder, its name or a torch module. Left out, it suits the agent's space.
    """

    def __init__(self, each: Any = None) -> None:
        super().__init__()

    def setup(self, context: Context) -> None:
        self.team = Team(context)
        self.parts = [encoder_for(g.context, self.config["each"]) for g in self.team.groups]
        self.shared = nn.ModuleList(self.parts)

    def forward(self, obs: Tree) -> Tensor:
        pairs = zip(self.team.names, self.team.by_agent(self.parts), strict=True)
        return torch.cat([part(obs["agents"][name]) for name, part in pairs], 1)

    def kernel(self) -> Kernel | None:
        parts = self.team.by_agent(self.parts)
        kernels = [kernel_of(part, "forward") for part in parts]
        return side_by_side(kernels, [part.input_dim for part in parts])


def encoder_for(context: Context, given: Any) -> Encoder:
    if given is None:
        given = default_encoder(context.obs)
    elif isinstance(given, nn.Module) and not isinstance(given, Encoder):
        given = TorchEncoder(given)
    return copy_for(context, given, Encoder)
