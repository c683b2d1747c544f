"""Changes that an env asks for in what is learned from. Reported episodes stay as they are."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rlkit.common.transitions import Transitions
from rlkit.env.layers import CLIP_REWARD, EPISODIC_LIFE


class Shaping(NamedTuple):
    """Rewards within ±1, and a termination at each lost life, after which the game goes on."""

    clip_reward: bool
    episodic_life: bool

    @staticmethod
    def of(metadata: Mapping[str, Any]) -> "Shaping | None":
        shaping = Shaping(bool(metadata.get(CLIP_REWARD)), bool(metadata.get(EPISODIC_LIFE)))
        return shaping if any(shaping) else None

    def apply(self, rows: Transitions, life_lost: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Changes new `rows`, and returns `first` for the observations that follow them."""
        if self.clip_reward:
            rows.reward = rows.reward.clip(-1, 1)
        if not self.episodic_life:
            return first
        rows.terminated = rows.terminated | life_lost
        return first | life_lost
