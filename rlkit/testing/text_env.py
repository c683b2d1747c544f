"""A text task for the modules that work on words."""

from rlkit.language.tasks import Outcome, Scene, Sizes, TextEnv

_COLORS = ("red", "green", "blue")


class Colors(TextEnv):
    """Shows a colour, and asks for it twice."""

    def __init__(self) -> None:
        sizes = Sizes(task=64, history=256, observation=96, choices=32, action=128)
        super().__init__(max_steps=2, sizes=sizes)

    def begin(self, split: str, number: int) -> Scene:
        self._color, self._asked = _COLORS[number % len(_COLORS)], 0
        return Scene("Name the colour.", f"It is {self._color}.", _COLORS)

    def respond(self, action: str) -> Outcome:
        self._asked += 1
        right, done = action == self._color, self._asked == 2
        reward = right + len(action) / 10  # so that no two answers tie
        return Outcome(f"You said {action}.", _COLORS, reward=reward, done=done, success=right)
