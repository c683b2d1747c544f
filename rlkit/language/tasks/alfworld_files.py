"""Finds and reads ALFWorld's game files."""

import json
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from rlkit.common.errors import DataError

RELEASE = "json_2.1.1"  # later releases unpack to this folder too
TaskType = Literal[
    "pick_and_place_simple",
    "look_at_obj_in_light",
    "pick_clean_then_place_in_recep",
    "pick_heat_then_place_in_recep",
    "pick_cool_then_place_in_recep",
    "pick_two_obj_and_place",
]
TASK_TYPES: tuple[TaskType, ...] = get_args(TaskType)
_TEXTS = ("pddl_domain", "pddl_problem", "grammar")


class GameFile(NamedTuple):
    domain: str
    problem: str
    grammar: str
    solvable: bool


def read_game(path: Path) -> GameFile:
    try:
        game = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise unusable(path, error) from None
    for key in _TEXTS:
        if not isinstance(game, dict) or not isinstance(game.get(key), str):
            raise unusable(path, f"it has no {key}")
    domain, problem, grammar = (game[key] for key in _TEXTS)
    return GameFile(domain, problem, grammar, game.get("solvable") is True)


def unusable(path: Path, reason: object) -> DataError:
    return DataError(
        f"{path} is not an ALFWorld game ({reason!s:.200}). `rlkit data alfworld` downloads "
        "the games."
    )


def task_type(path: Path) -> str:
    """From a path that ends <type>-<object>-<movable>-<receptacle>-<scene>/<trial>/game.tw-pddl."""
    return path.parts[-3].partition("-")[0]


def games_in(split: Path) -> list[Path]:
    """The games that ALFWorld plays: solvable, of the six types, and with nothing to slice."""
    return [
        path
        for path in sorted(split.glob("*/*/game.tw-pddl"))
        if task_type(path) in TASK_TYPES
        and "Sliced" not in path.parts[-3]
        and read_game(path).solvable
    ]
