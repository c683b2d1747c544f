"""Generates TextWorld games, and keeps them on disk because compiling one takes seconds."""

import hashlib
import shutil
import threading
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from rlkit.common.errors import ConfigError, DataError, EnvError, require

MOST_GAMES = 100_000  # in a split
_ATTEMPTS = 20
_STORY, _LOGIC, _SEAL = "game.z8", "game.json", "sha256"
_PARSING = threading.RLock()  # TextWorld's parsers are global


class Difficulty(NamedTuple):
    rooms: int
    objects: int
    quest_length: int


def require_textworld(extra: str) -> None:
    """Importing TextWorld draws from NumPy's global generator, which is put back."""
    state = np.random.get_state()
    try:
        require("textworld", extra)
    finally:
        np.random.set_state(state)


def game_file(difficulty: Difficulty, seed: int, root: Path) -> Path:
    """The seed's game. Of the processes that want it at once, one makes it and the others wait."""
    import textworld

    folder = root / "-".join(map(str, (textworld.__version__, *difficulty))) / str(seed)
    try:
        if not _is_whole(folder):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(folder.with_suffix(".lock")):
                if not _is_whole(folder):
                    shutil.rmtree(folder, ignore_errors=True)
                    with _PARSING:
                        _generate(difficulty, seed, folder / _STORY)
                    (folder / _SEAL).write_bytes(_checksum(folder))
    except OSError as error:
        raise DataError(
            f"A game could not be made in {root} ({error}). Set RLKIT_DATA or data_dir to a "
            "folder that can be written."
        ) from error
    return folder / _STORY


def start(story: Path) -> tuple[Any, Any]:
    """The game in an interpreter of its own, and its first state."""
    import textworld

    wanted = textworld.EnvInfos(admissible_commands=True, policy_commands=True, description=True)
    with _PARSING, warnings.catch_warnings():
        # The interpreter knows the scores of famous games only. TextWorld tracks its own.
        warnings.filterwarnings("ignore", "Game .* is not fully supported")
        game = textworld.start(str(story), wanted)
        game.seed(1)  # or the interpreter seeds itself from the clock
        return game, game.reset()


def _is_whole(folder: Path) -> bool:
    """The seal is written last. The interpreter would end the process on a damaged story."""
    try:
        return (folder / _SEAL).read_bytes() == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: Path) -> bytes:
    content = (folder / _STORY).read_bytes() + (folder / _LOGIC).read_bytes()
    return hashlib.sha256(content).hexdigest().encode()


def _generate(difficulty: Difficulty, seed: int, story: Path) -> None:
    """Some worlds have no quest of that length, and a few quests cannot be won once compiled."""
    from textworld import generator

    for attempt in range(_ATTEMPTS):
        options = generator.GameOptions()
        options.nb_rooms, options.nb_objects, options.quest_length = difficulty
        options.seeds = seed * _ATTEMPTS + attempt
        options.grammar.allowed_variables_numbering = True  # for when names run out
        options.path, options.force_recompile = str(story), True
        try:
            generator.compile_game(generator.make_game(options), options)
        except generator.QuestGenerationError:
            continue
        except generator.CouldNotCompileGameError as error:
            raise EnvError(f"Inform 7 could not compile a game: {error}") from error
        if _can_be_won(story):
            return
    raise ConfigError(
        f"None of {_ATTEMPTS} worlds with rooms={difficulty.rooms} had a quest of "
        f"{difficulty.quest_length} commands. Raise rooms, or lower quest_length."
    )


def _can_be_won(story: Path) -> bool:
    game, state = start(story)
    with closing(game):
        for _ in range(len(state.policy_commands)):
            plan = state.policy_commands
            if not plan or plan[0] not in state.admissible_commands:
                break
            state, _, done = game.step(plan[0])
            if done:
                return bool(state.won)
    return False
