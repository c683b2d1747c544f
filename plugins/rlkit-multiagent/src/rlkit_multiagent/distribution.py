"""The distribution of a team's actions."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import Kernel, kernel_of
from rlkit.xplore.distribution import Stochastic, default_distribution
from rlkit_multiagent.parts import copy_for
from rlkit_multiagent.team import Team, columns


class TeamDistribution(Stochastic):
    """A copy of `each` for each policy. The agents draw independently.

    `each` is a distribution or its name. Left out, it suits the agent's space.
    """

    def __init__(self, each: Any = None) -> None:
        super().__init__()

    def setup(self, context: Context) -> None:
        self.team = Team(context)
        self.parts = [self._make_part(group.context) for group in self.team.groups]
        self.shared = nn.ModuleList(self.parts)
        parts = self.team.by_agent(self.parts)
        self.head_dim = sum(part.head_dim for part in parts)
        self.noise_columns = [noise for part in parts for noise in part.noise_columns]
        self.head_columns = columns([part.head_dim for part in parts])
        self.agent_noise = columns([sum(n.width for n in part.noise_columns) for part in parts])

    def forward(
        self, params: Tensor, noise: Tensor | None = None, mask: Tensor | None = None
    ) -> Sequence[Tensor]:
        drawn = [part(*own) for part, own in self._apart(params, noise, self.agent_noise, mask)]
        actions, log_probs = zip(*drawn, strict=True)
        return torch.cat(actions, 1), torch.stack(log_probs).sum(0)

    def score(self, params: Tensor, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        apart = self._apart(params, action, self.team.action_columns, mask)
        scores = [part.score(*own) for part, own in apart]
        return [torch.stack(column).sum(0) for column in zip(*scores, strict=True)]

    def kernel(self) -> Kernel | None:
        kernels: dict[Stochastic, Any] = {part: kernel_of(part, "forward") for part in self.parts}
        if None in kernels.values():
            return None

        def act(params: np.ndarray, noise: Any, mask: Any) -> tuple[np.ndarray, np.ndarray]:
            drawn = [
                kernels[part](*(x if x is None else np.ascontiguousarray(x) for x in own))
                for part, own in self._apart(params, noise, self.agent_noise, mask)
            ]
            actions, log_probs = zip(*drawn, strict=True)
            return np.concatenate(actions, 1), np.sum(log_probs, 0)

        return act

    def metrics(self) -> dict[str, float]:
        found = [part.metrics() for part in self.parts]
        names = dict.fromkeys(name for own in found for name in own)
        return {n: float(np.mean([own[n] for own in found if n in own])) for n in names}

    def _apart(
        self, params: Any, values: Any, value_columns: list[slice], mask: Any
    ) -> Iterator[tuple[Stochastic, list[Any]]]:
        """Each agent's distribution, with its columns of the three arrays."""
        tables = (
            (params, self.head_columns),
            (values, value_columns),
            (mask, self.team.mask_columns),
        )
        for agent, part in enumerate(self.team.by_agent(self.parts)):
            yield part, [x if x is None else x[:, own[agent]] for x, own in tables]

    def _make_part(self, context: Context) -> Stochastic:
        given = self.config["each"] or default_distribution(context.action)
        part = copy_for(context, given, Stochastic)
        if part.persistent or part.reads_hidden or type(part).noise is not Stochastic.noise:
            raise ConfigError(
                f"A team cannot use {type(part).__name__}: its agents draw plain noise anew at "
                "each step, and give it their heads' outputs. Leave distribution out."
            )
        return part
