"""TextWorld: adventure games that are generated as they are needed."""

import re
from typing import Annotated, Any

from rlkit.common.errors import EnvError
from rlkit.common.options import Count, Natural, Range
from rlkit.language.tasks.base import Outcome, Scene, TextEnv
from rlkit.language.tasks.data import data_root
from rlkit.language.tasks.textworld_games import (
    MOST_GAMES,
    Difficulty,
    game_file,
    require_textworld,
    start,
)

_RULES = "You play a text adventure, one command a turn. It is won when this quest is done."
_PROMPT = re.compile(r"(\nWould you like to RESTART.*)?\n>[^\n]*\Z", re.DOTALL)


class TextWorld(TextEnv):
    """The reward is 1 when the quest is done, which ends the episode.

    Args:
        objects: The least number of things in the world. A quest adds those it needs.
        quest_length: The commands that the quest asks for.
        games: How many each split has.
        data_dir: Games are kept in its textworld/. Left out, it is RLKIT_DATA.
    """

    def __init__(
        self,
        *,
        rooms: Annotated[int, Range(1, 20)] = 3,
        objects: Annotated[int, Range(0, 30)] = 6,
        quest_length: Annotated[int, Range(1, 10)] = 3,
        games: Annotated[int, Range(1, MOST_GAMES)] = 100,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 30,
        history: Natural | None = None,
    ) -> None:
        super().__init__(max_steps=max_steps, history=history, split=split)
        require_textworld("textworld")
        self.difficulty, self.games = Difficulty(rooms, objects, quest_length), games
        self._folder = data_root(data_dir).absolute() / "textworld"
        self._game: Any = None

    def count(self, split: str) -> int:
        return self.games

    def begin(self, split: str, number: int) -> Scene:
        self.close()
        seed = self.splits.index(split) * MOST_GAMES + number
        self._game, state = start(game_file(self.difficulty, seed, self._folder))
        self._plan = state.policy_commands
        task = f"{_RULES}\n\n{state.objective}"
        return Scene(task, _tidy(state.description), state.admissible_commands)

    def respond(self, action: str) -> Outcome:
        state, _, done = self._playing().step(action)
        self._plan = state.policy_commands
        text = _tidy(state.feedback)
        return Outcome(text, state.admissible_commands, float(state.won), done, state.won)

    def solution(self) -> str:
        self._playing()
        if not self._plan:
            raise EnvError("Nothing is left to do that wins this game. Call reset.")
        return self._plan[0]

    def close(self) -> None:
        if self._game is not None:
            self._game.close()
            self._game = None

    def _playing(self) -> Any:
        if self._game is None:
            raise EnvError("There is no episode under way. Call reset first.")
        return self._game


def _tidy(text: str) -> str:
    """Without the interpreter's prompt, status line and blank lines."""
    lines = (" ".join(line.split()) for line in _PROMPT.sub("", text).splitlines())
    return "\n".join(filter(None, lines))
