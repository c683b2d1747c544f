"""ALFWorld: household chores, played by commands such as "take mug 1 from shelf 2"."""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlkit.common.errors import ConfigError, DataError, EnvError, RlkitWarning, require
from rlkit.common.options import Count, Natural
from rlkit.common.replies import match_choice
from rlkit.language.tasks.alfworld_files import (
    RELEASE,
    TASK_TYPES,
    TaskType,
    games_in,
    read_game,
    task_type,
    unusable,
)
from rlkit.language.tasks.base import Outcome, Scene, TextEnv
from rlkit.language.tasks.data import data_folder
from rlkit.language.tasks.textworld_games import require_textworld

if TYPE_CHECKING:
    from rlkit.language.tasks.household import Household

_RULES = (
    "You do a chore in a house, one command a turn. Things are numbered, as in cabinet 2. Go to a "
    "place to see what is there, and open it if it is closed. You can carry one thing. Clean it "
    "with a sinkbasin, heat it with a microwave, or cool it with a fridge. To look at it under a "
    "lamp, hold it and use the lamp."
)
_BANNER = re.compile(r"^-=.*=-\s*")
_GOAL = "Your task is to:"
_PLACING = re.compile(r"\b(?:put|move) (\w+ \d+) (?:in/on|in|on|to) (\w+ \d+)")
_games_in = cache(games_in)


class AlfWorld(TextEnv):
    """The reward is 1 when the game's PDDL goal holds, which ends the episode.

    Args:
        task_types: The kinds of chore to play.
        data_dir: The folder that holds alfworld/. Left out, it is RLKIT_DATA.
    """

    splits = ("train", "valid_train", "valid_seen", "valid_unseen")

    def __init__(
        self,
        *,
        task_types: tuple[TaskType, ...] = TASK_TYPES,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 50,
        history: Natural | None = None,
    ) -> None:
        super().__init__(max_steps=max_steps, history=history, split=split)
        if not task_types:
            raise ConfigError(f"task_types is empty. Choose from: {', '.join(TASK_TYPES)}.")
        self.task_types = task_types
        self._folder = data_folder("alfworld", data_dir).absolute() / RELEASE
        require_textworld("alfworld")
        require("fast_downward", "alfworld")
        self._standing_in = split is None and self._has("valid_train") and not self._has("train")
        if self._standing_in:
            self.split = "valid_train"
        if split is not None and not self._has(split):
            raise self._lacking("games", split)
        self._house: Household | None = None

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        if self._standing_in and "split" not in (options or {}):
            self._standing_in = False
            warnings.warn(
                f"{self._folder} has no train split, so valid_train is played instead. Download "
                "it with `rlkit data alfworld`, or name a split.",
                RlkitWarning,
                2,
            )
        return super().reset(seed=seed, options=options)

    def games(self, split: str) -> list[Path]:
        """The split's game files. A task's number is its place here."""
        if not self._has(self._known(split)) or not (found := _games_in(self._folder / split)):
            raise self._lacking("games", split)
        if not (games := [path for path in found if task_type(path) in self.task_types]):
            raise self._lacking(f"games of the types {', '.join(self.task_types)}", split)
        return games

    def count(self, split: str) -> int:
        return len(self.games(split))

    def begin(self, split: str, number: int) -> Scene:
        from rlkit.language.tasks.household import Household

        self._house = None
        path = self.games(split)[number]
        game = read_game(path)
        try:
            self._house = house = Household(game)
        except OSError as error:
            raise EnvError(
                f"The planner's library could not be loaded ({error}). It runs from a temporary "
                "folder: set TMPDIR to one that has room and allows programs."
            ) from error
        except (Exception, SystemExit) as error:  # the PDDL parser asserts, raises and exits
            raise unusable(path, f"{type(error).__name__}: {error}") from error
        room, label, goal = _BANNER.sub("", house.introduction).partition(_GOAL)
        return Scene(f"{_RULES}\n\n{label}{goal}".strip(), room.strip(), house.commands)

    def respond(self, action: str) -> Outcome:
        house = self._playing()
        text = house.play(action).strip()
        return Outcome(text, house.commands, float(house.won), house.won, house.won)

    def understand(self, action: str, choices: Sequence[str]) -> str:
        """Older game files say "put X in/on Y" and newer ones "move X to Y". Each takes both."""
        for wording in (r"put \1 in/on \2", r"move \1 to \2"):
            if choice := match_choice(_PLACING.sub(wording, action.lower()), choices):
                return choice
        return super().understand(action, choices)

    def solution(self) -> str:
        if not (plan := self._playing().plan()):
            raise EnvError("The planner finds nothing left to do that wins this game. Call reset.")
        return plan[0]

    def _has(self, split: str) -> bool:
        return (self._folder / split).is_dir()

    def _lacking(self, what: str, split: str) -> DataError:
        return DataError(
            f"There are no {what} in {self._folder / split}. Download them with "
            "`rlkit data alfworld`, or choose another split."
        )

    def _playing(self) -> "Household":
        if self._house is None:
            raise EnvError("There is no episode under way. Call reset first.")
        return self._house
