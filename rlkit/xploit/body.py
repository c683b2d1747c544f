"""An encoder and a planner as one network."""

from typing import Any

from torch import Tensor

from rlkit.common.errors import ConfigError
from rlkit.common.network import Lean
from rlkit.kernels.gather import join
from rlkit.xploit.encoder import Encoder
from rlkit.xploit.planner import History, Planner, Plans


class Planned(Lean):
    """Maps a history to what the heads see of its wanted rows: their features, then their plans."""

    def __init__(self, encoder: Encoder, planner: Planner) -> None:
        super().__init__()
        self.encoder, self.planner = encoder, planner

    def forward(self, history: History) -> Tensor:
        return self.with_plans(history)[0]

    def with_plans(self, history: Any) -> tuple[Tensor, Plans]:
        if not isinstance(history, History):
            raise ConfigError(
                "An actor with a planner needs the steps before each observation. In an update, "
                "pass batch.obs or batch.next_obs to actor.features as it is."
            )
        features = self.encoder(history.obs)
        plans = self.planner(join(features, history.previous), history)
        if history.wanted is not None:
            features = self.planner.rows(features, history.wanted)
        return join(features, plans.plan), plans
