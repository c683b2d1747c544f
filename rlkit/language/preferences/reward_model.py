"""A reward for each turn, learned from which of two episodes was preferred."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from rlkit.common.network import to_tensor
from rlkit.kernels.mlp import Mlp

_HIDDEN = (64, 64)


class Preference(NamedTuple):
    """The features of two episodes, each as (turns, width)."""

    chosen: np.ndarray
    rejected: np.ndarray


class Preferences(deque[Preference]):
    """The newest pairs, up to `maxlen`."""

    def state_dict(self) -> dict[str, Any]:
        return {"pairs": [list(pair) for pair in self]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.clear()
        self.extend(Preference(*pair) for pair in state["pairs"])


class RewardModel(nn.Module):
    """An episode's score is the sum over its turns. It gives zeros until it is fitted."""

    centre: Tensor  # of the features, most of whose size all turns share
    mean: Tensor  # of the scores
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.network = Mlp((width, *_HIDDEN, 1), "relu").orthogonal(last_gain=0)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("spread", torch.ones(()))

    def forward(self, features: np.ndarray) -> Tensor:
        return self.network(to_tensor(features, str(self.centre.device)) - self.centre).squeeze(1)

    def scores(self, pairs: Sequence[Preference]) -> Tensor:
        """As (pairs, 2), with the chosen episode's first."""
        episodes = [episode for pair in pairs for episode in pair]
        rewards = self(np.concatenate(episodes)).split([len(episode) for episode in episodes])
        return torch.stack([turns.sum() for turns in rewards]).reshape(-1, 2)

    @torch.no_grad()
    def accuracy(self, pairs: Sequence[Preference]) -> list[float]:
        """For each pair, 1 if the chosen episode scores higher, ½ for a tie, and else 0."""
        chosen, rejected = self.scores(pairs).unbind(1)
        return ((1 + (chosen - rejected).sign()) / 2).tolist()

    def centre_on(self, pairs: Sequence[Preference]) -> None:
        turns = np.concatenate([episode for pair in pairs for episode in pair])
        self.centre.copy_(torch.from_numpy(turns.mean(0)))

    @torch.no_grad()
    def normalize(self, pairs: Sequence[Preference]) -> None:
        """Makes `rewards` sum to a mean of 0 and a deviation of 1 over these episodes."""
        spread, mean = torch.std_mean(self.scores(pairs), correction=0)
        self.mean.copy_(mean)
        self.spread.copy_(spread if spread > 1e-6 else torch.ones(()))

    @torch.no_grad()
    def rewards(self, features: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The mean comes off first turns only. Taken off each, it would favour a length."""
        return (self(features).cpu().numpy() - first * self.mean.item()) / self.spread.item()


def bradley_terry_loss(scores: Tensor) -> Tensor:
    """−E log σ(R_chosen − R_rejected), for `scores` (pairs, 2)."""
    return -logsigmoid(scores[:, 0] - scores[:, 1]).mean()
