"""A task that nothing but memory solves."""

from typing import Annotated, Any

import gymnasium as gym
import numpy as np

from rlkit.common.errors import EnvError
from rlkit.common.options import Count, Range, check_value

WAIT = 0


class Recall(gym.Env[np.ndarray, np.int64]):
    """Shows one of `cues` at the first step, and asks for it `delay` steps later.

    The observation is the cue one-hot, and then a flag for the question. Action 0 waits, and action
    1 + i answers cue i, which ends the episode. Only the right answer, when asked, earns 1.

    The mask allows only waiting until the question. A planner sees the previous action, so with a
    free choice it could hand the cue from step to step, however short its own memory.
    """

    metadata = {"render_modes": [], "replayable": True}  # noqa: RUF012

    def __init__(self, delay: int = 30, cues: int = 4) -> None:
        self.delay: int = check_value("Recall's delay", delay, Count)
        self.cues: int = check_value("Recall's cues", cues, Annotated[int, Range(2)])
        self.observation_space = gym.spaces.Box(0, 1, (self.cues + 1,), np.float32)
        self.action_space = gym.spaces.Discrete(self.cues + 1)
        self.cue = self.time = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(self.cues)), 0
        return self.observe()

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action <= self.cues:
            raise EnvError(f"Recall has no action {action}. Give one from 0 to {self.cues}.")
        asked = self.time == self.delay
        right, over = asked and bool(action == 1 + self.cue), asked or bool(action != WAIT)
        self.time += 1
        obs, info = self.observe()
        return obs, float(right), over, False, info | ({"is_success": right} if over else {})

    def observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        obs, asked = np.zeros(self.cues + 1, np.float32), self.time == self.delay
        obs[self.cue], obs[-1] = self.time == 0, asked
        answers = np.arange(self.cues + 1) != WAIT
        return obs, {"action_mask": answers if asked else ~answers}
