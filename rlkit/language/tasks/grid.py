"""MiniGrid and BabyAI, told in words."""

from typing import Any, Literal, get_args

import numpy as np

from rlkit.common.errors import ConfigError
from rlkit.common.options import Count, Natural
from rlkit.env import minigrid
from rlkit.language.tasks.base import Outcome, Scene, Sizes, TextEnv

Action = Literal["turn left", "turn right", "go forward", "pick up", "drop", "toggle"]
#: In MiniGrid's order.
ACTIONS: tuple[Action, ...] = get_args(Action)
_SIZES = Sizes(task=768, history=8_192, observation=2_048, choices=64, action=512)
_DOORS = ("open", "closed", "locked")


class TextGrid(TextEnv):
    """The agent is told of the nearest walls, and of each thing in its view.

    Args:
        actions: Those that it may take.
        max_steps: Left out, the level's own limit.
    """

    def __init__(
        self,
        env_id: str,
        *,
        actions: tuple[Action, ...] = ACTIONS,
        max_steps: Count | None = None,
        history: Natural | None = None,
        split: str | None = None,
    ) -> None:
        if not actions:
            raise ConfigError(f"actions is empty. Choose from: {', '.join(ACTIONS)}.")
        limit: dict[str, Any] = {"max_steps": max_steps} if max_steps else {}
        self._env = minigrid.create(env_id, **limit)
        self._level: Any = self._env.unwrapped
        self._actions = actions
        self._bot: Any = None
        self._last: int | None = None  # the latest action, for the bot
        super().__init__(max_steps=1, history=history, split=split, sizes=_SIZES)

    def begin(self, split: str, number: int) -> Scene:
        obs, _ = self._env.reset(seed=len(self.splits) * number + self.splits.index(split))
        self.max_steps, self._bot, self._last = self._level.max_steps, None, None
        task = f"You are in a grid world. Your actions: {', '.join(self._actions)}."
        return Scene(f"{task}\nGoal: {obs['mission']}", describe(obs["image"]), self._actions)

    def respond(self, action: str) -> Outcome:
        self._last = ACTIONS.index(action)
        obs, reward, done, _, _ = self._env.step(self._last)
        return Outcome(
            describe(obs["image"]), self._actions, float(reward), done, float(reward) > 0
        )

    def solution(self) -> str:
        """From BabyAI's own bot, which has to be asked at every step of the episode."""
        from minigrid.utils.baby_ai_bot import BabyAIBot

        if not hasattr(self._level, "instrs"):
            raise ConfigError("Only BabyAI's levels come with a solution, and not MiniGrid's.")
        bot = self._bot = self._bot or BabyAIBot(self._level)
        # Its "done" means that it already faces the goal, which counts only after a step.
        return (*ACTIONS, "turn left")[bot.replan(self._last)]

    def close(self) -> None:
        self._env.close()


def describe(view: np.ndarray) -> str:
    """A line for each thing in the agent's view, which it sees from the middle of the last row."""
    from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

    middle, last = view.shape[0] // 2, view.shape[1] - 1
    cells = [
        (abs(x - middle) + last - y, x - middle, last - y, IDX_TO_OBJECT[kind], color, state)
        for x, column in enumerate(view.tolist())
        for y, (kind, color, state) in enumerate(column)
    ]
    walls: dict[int, str] = {}
    things = []
    for distance, right, ahead, kind, color, state in sorted(cells):
        if kind == "wall" and not (right and ahead):
            walls.setdefault(np.sign(right), f"a wall {_place(right, ahead)}")
        elif kind not in ("unseen", "empty", "wall"):
            name = f"{_DOORS[state]} " * (kind == "door") + f"{IDX_TO_COLOR[color]} {kind}"
            article = "an" if name[0] in "aeiou" else "a"
            where = _place(right, ahead) if distance else "in your hand"
            things.append(f"{article} {name} {where}")
    return "\n".join(["You see:", *(walls[side] for side in sorted(walls)), *things])


def _place(right: int, ahead: int) -> str:
    ways = (abs(right), "right" if right > 0 else "left"), (ahead, "forward")
    return " and ".join(f"{n} step{'s' * (n > 1)} {way}" for n, way in ways if n)
