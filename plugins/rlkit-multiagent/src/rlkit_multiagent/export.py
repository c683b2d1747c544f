"""One agent of a team, as an ordinary actor that the core exports and checks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.codec import Leaves
from rlkit.common.network import to_tensor
from rlkit.common.seeding import derive_seed
from rlkit.deploy import Contestant, Observations, Trained
from rlkit.xploit.actor import Actor
from rlkit.xploit.policy import Policy


def one_agent(trained: Trained, place: int) -> Trained:
    """Its normaliser, encoder, head and distribution, and the observations that it has had."""
    whole: Any = trained.actor
    team = whole.policy.team
    holders = whole.inputs, whole.encoder, whole.policy, whole.distribution
    inputs, encoder, head, distribution = (team.by_agent(h.parts)[place] for h in holders)
    actor = Actor(inputs, encoder, _Head(head), distribution)
    actor.masked = whole.masked

    def compare(policy: Contestant, episodes: int) -> tuple[float, float]:
        assert trained.compare is not None
        return trained.compare(_Substitution(whole, place, policy), episodes)

    env = {**(trained.env or {}), "part": team.names[place]}
    return Trained(actor, _own_observations(whole, place, trained.observations), env, compare)


class _Head(Policy):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> Tensor:
        return self.network(features)


class _Substitution:
    """The team, with a file in the place of one agent. It draws the noise that the team would."""

    def __init__(self, whole: Any, place: int, file: Any) -> None:
        self.whole, self.place, self.file = whole, place, file
        self.deterministic: bool = file.deterministic

    def player(self, seed: int) -> Callable[[Leaves, np.ndarray | None, Any], Leaves]:
        whole, team, place = self.whole, self.whole.policy.team, self.place
        name, rng = team.names[place], np.random.default_rng(derive_seed(seed, "evaluation noise"))

        @torch.no_grad()
        def act(obs: Leaves, mask: np.ndarray | None, first: Any) -> Leaves:
            noise = None if self.deterministic else whole.distribution.noise(rng, len(first))
            how = (x if x is None else to_tensor(x, whole.device) for x in (mask, noise))
            chosen = whole.action_codec.flatten(whole(whole.tensors(obs), *how))
            action = whole.action_codec.unflatten([leaf.cpu().numpy() for leaf in chosen])
            action[name] = self.file.act(
                team.obs[place].rows(team.obs[place].flatten(_of(whole, obs)[name])),
                mask=None if mask is None else mask[:, team.mask_columns[place]],
                noise=None if noise is None else noise[:, whole.distribution.agent_noise[place]],
            )
            return whole.action_codec.flatten(action)

        return act


def _of(whole: Actor, obs: Leaves) -> dict[str, Any]:
    return whole.obs_codec.unflatten(obs)["agents"]


def _own_observations(whole: Any, place: int, recorded: Observations | None) -> Observations | None:
    if recorded is None:
        return None
    team = whole.policy.team
    rows = whole.obs_codec.unflatten(recorded.obs)["present"][:, place].nonzero()[0]
    obs, mask, first = recorded.take(rows)
    own = team.obs[place].flatten(_of(whole, obs)[team.names[place]])
    mask = None if mask is None else mask[:, team.mask_columns[place]]
    return Observations(own, mask, first) if len(rows) else None
