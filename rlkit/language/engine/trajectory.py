"""What `AsyncExecutionEngine.submit_rollout` returns."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Turn:
    context: np.ndarray  # the token ids that the model read
    ids: list[int]  # those of its reply
    action: str
    log_prob: float  # of the choice among the choices, or else the sum over the written tokens
    scores: list[float]  # the summed log-probability of each choice, or else of each written token
    reward: float = 0.0
    invalid: bool = False  # whether the env did not understand the action


@dataclass
class Trajectory:
    turns: list[Turn] = field(default_factory=list)
    terminated: bool = False
    truncated: bool = False
    success: bool = False

    @property
    def total_reward(self) -> float:
        return sum(turn.reward for turn in self.turns)
