"""A turn is one present agent in one row of a batch. Policies learn from turns alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from rlkit.common.codec import Tree
from rlkit.xploit.encoder import Encoder
from rlkit_multiagent.team import Group


@dataclass(frozen=True)
class Turns:
    """Those of the agents that share a policy, with the features of each one's observation."""

    group: Group
    row: Tensor
    agent: Tensor  # its place in the team
    member: Tensor  # and in the group
    features: Tensor

    @staticmethod
    def of(group: Group, encoder: Encoder, inputs: Tree) -> "Turns | None":
        """None if no agent of the group is present in any row."""
        row, member = inputs["present"][:, group.agents].nonzero(as_tuple=True)
        if not len(row):
            return None
        codec = group.context.obs
        leaves = zip(*(codec.flatten(inputs["agents"][name]) for name in group.names), strict=True)
        obs = codec.unflatten([torch.stack(leaf, 1)[row, member] for leaf in leaves])
        return Turns(group, row, row.new_tensor(group.agents)[member], member, encoder(obs))

    def cells(self, table: Tensor) -> Tensor:
        """Each turn's value in a table of (rows, agents)."""
        return table[self.row, self.agent]

    def spans(self, table: Tensor, columns: list[slice]) -> Tensor:
        """Each turn's values in a table where each agent has its `columns`."""
        own = [table[:, columns[agent]] for agent in self.group.agents]
        return torch.stack(own, 1)[self.row, self.member]
