"""From PettingZoo's dicts of the agents that are present to the team's arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlkit.common.codec import Codec, Tree
from rlkit.common.errors import SpaceError
from rlkit_multiagent.layout import blank, split_mask
from rlkit_multiagent.team import Team


class Call:
    """A caller's observations and masks as a batch for the team. Agents left out are absent."""

    def __init__(self, team: Team, codec: Codec, obs: Any, masks: Any = None) -> None:
        masks = {} if masks is None else masks
        if not (isinstance(obs, Mapping) and isinstance(masks, Mapping)):
            raise SpaceError(
                f"Observations and masks must be dicts by agent, as {{{team.names[0]!r}: ...}}."
            )
        if strays := masks.keys() - obs.keys():
            raise SpaceError(f"{strays.pop()!r} has a mask but no observation. Leave it out.")
        self.team, self.places = team, {agent: team.place(agent) for agent in obs}
        self.mask: np.ndarray | None = None
        parts = {agent: split_mask(value) for agent, value in obs.items()}
        seen = {agent: self._accept(agent, value) for agent, (value, _) in parts.items()}
        sizes = {(len(leaves[0]), batched) for leaves, batched in seen.values()}
        if len(sizes) > 1:
            raise SpaceError("Give every agent one observation, or a batch of the same size.")
        self.rows, self.batched = sizes.pop() if sizes else (1, False)
        self.obs = codec.unflatten(blank(codec, self.rows))
        for agent, place in self.places.items():
            self.obs["agents"][team.names[place]] = team.obs[place].rows(seen[agent][0])
            self.obs["present"][:, place] = 1
            for mask in (parts[agent][1], masks.get(agent)):
                if mask is not None:
                    self._allow(place, mask)

    def add_state(self, codec: Codec, state: Tree) -> None:
        leaves, batched = codec.accept(state)
        if (len(leaves[0]), batched) != (self.rows, self.batched):
            raise SpaceError("state must be batched as the observations are.")
        self.obs["state"] = codec.rows(leaves)

    def actions(self, joint: Tree) -> dict[Any, Tree]:
        found = {}
        for agent, place in self.places.items():
            own, codec = joint[self.team.names[place]], self.team.actions[place]
            found[agent] = own if self.batched else codec.row(codec.flatten(own), 0)
        return found

    def values(self, table: np.ndarray) -> dict[Any, Any]:
        rows = slice(None) if self.batched else 0
        return {agent: table[rows, place] for agent, place in self.places.items()}

    def _accept(self, agent: Any, obs: Tree) -> tuple[list[np.ndarray], bool]:
        try:
            return self.team.obs[self.places[agent]].accept(obs)
        except SpaceError as error:
            raise SpaceError(f"{agent}'s {error}") from None

    def _allow(self, place: int, mask: Any) -> None:
        own = self.team.actions[place].accept_mask(mask, self.rows, self.batched)
        if self.mask is None:
            self.mask = np.ones((self.rows, self.team.mask_columns[-1].stop), bool)
        self.mask[:, self.team.mask_columns[place]] &= own
