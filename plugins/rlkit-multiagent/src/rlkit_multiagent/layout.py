"""How the agents of a parallel env are laid out in one observation.

    agents      each agent's own observation, by name; zeros while it is away
    present     a flag for each agent: it acts on this observation
    joined      ... and did not act on the one before
    terminated  it left in the step that led here, and nothing more comes to it
    truncated   it was cut off in that step; `agents` has its final observation
    reward      what each agent got for that step
    state       the env's global state, if it has one

With each agent's outcome in the observation, workers, storage and checkpoints carry it unchanged.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlkit.common.codec import Codec, Leaves

FLAGS = ("present", "joined", "terminated", "truncated")
MASK = "action_mask"


def team_space(agents: Mapping[str, spaces.Space], state: spaces.Space | None) -> spaces.Dict:
    parts: list[tuple[str, spaces.Space]] = [("agents", spaces.Dict(list(agents.items())))]
    parts += [(flag, spaces.MultiBinary(len(agents))) for flag in FLAGS]
    parts.append(("reward", spaces.Box(-np.inf, np.inf, (len(agents),), np.float32)))
    return spaces.Dict(parts if state is None else [*parts, ("state", state)])


def is_team(value: Any) -> bool:
    """Whether a space or an observation has this layout."""
    keyed = isinstance(value, Mapping | spaces.Dict)
    return keyed and set(value.keys()) - {"state"} == {"agents", "reward", *FLAGS}


def split_mask(value: Any) -> tuple[Any, Any]:
    """A PettingZoo observation, or its space, without its action mask; and the mask or None."""
    if not isinstance(value, Mapping | spaces.Dict) or MASK not in list(value.keys()):
        return value, None
    rest = [(key, part) for key, part in value.items() if key != MASK]
    if [key for key, _ in rest] == ["observation"]:
        return value["observation"], value[MASK]
    return (spaces.Dict(rest) if isinstance(value, spaces.Dict) else dict(rest)), value[MASK]


def blank(codec: Codec, rows: int) -> Leaves:
    """Valid values that say nothing: zeros, or the nearest bound."""
    values = (np.zeros_like(leaf.low).clip(leaf.low, leaf.high) for leaf in codec.leaves)
    return [np.repeat(value[None], rows, 0) for value in values]
