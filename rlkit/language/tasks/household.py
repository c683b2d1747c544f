"""One ALFWorld game in play, on TextWorld's PDDL state and grammar.

This imports the planner, so it is imported only once a game starts.
"""

import re
import sys
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import fast_downward
from mementos.core import _memento_cache
from textworld.envs.pddl.logic import GameLogic, PddlState
from textworld.generator.game import EntityInfo
from textworld.logic import Proposition

from rlkit.language.tasks.alfworld_files import GameFile

_library = cache(fast_downward.load_lib)
_LOCK = threading.Lock()


class Household:
    """The planner's library holds one game in global variables, and all games take turns in it.

    TextWorld instead maps a new 33 MB copy of the library for each, and never frees it.
    """

    _loaded: ClassVar[object] = None  # the `_played` of the game that the library holds

    def __init__(self, game: GameFile) -> None:
        self._game = game
        self._played: list[Any] = []
        self._plan: list[str] = []
        with _alone():
            _forget_propositions()
            Household._loaded = self._played
            self._logic = GameLogic(game.domain, game.grammar)
            self._state = PddlState(_library(), game.problem, self._logic)
            self._entities = _entities(self._state.facts)
            self.introduction = self._describe("#intro#", {})
            self._look_around()

    @property
    def commands(self) -> list[str]:
        return sorted(self._actions)

    def play(self, command: str) -> str:
        action = self._actions[command]
        with self._turn():
            self._state.apply(action)
            self._played.append(action)
            self._look_around()
            self._plan = self._plan[1:] if self._plan[:1] == [command] else []
            return self._describe(action.feedback_rule, action.mapping)

    def plan(self) -> list[str]:
        """Commands that win from here, or none if the planner finds no way."""
        if not self._plan:
            with self._turn():
                _, task = fast_downward.pddl2sas(self._game.domain, self._pruned(), optimize=True)
                _library().load_sas_replan(task.encode())
                self._plan = self._state.replan(self._entities)
        return self._plan

    def _pruned(self) -> str:
        """The planner searches blindly, so it is kept from picking up what does not matter."""
        facts, _, goal = self._game.problem.lower().partition("(:goal")
        typed = re.findall(r"\(objecttype (\S+) (\w+)\)", facts)
        matter = {thing for thing, kind in typed if kind in re.findall(r"\w+", goal)}
        matter |= {thing.name for action in self._played for thing in action.mapping.values()}
        facts = re.sub(r"\(pickupable (\S+)\)", lambda m: m[0] if m[1] in matter else "", facts)
        return f"{facts}(:goal{goal}"

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with _alone():
            if Household._loaded is not self._played:
                Household._loaded = self._played
                _library().load_sas(self._state.sas.encode())
                for action in self._played:
                    _library().apply_operator(action.id, None)
            yield

    def _look_around(self) -> None:
        self.won = bool(self._state.check_goal())
        self._actions: dict[str, Any] = {}
        for action in self._state.all_applicable_actions():
            # Deriving each command from the grammar gives the same text, several times slower.
            template = "go to {r}" if action.name == "gotolocation" else action.command_template
            names = {key: thing.name for key, thing in self._variables(action.mapping).items()}
            self._actions.setdefault(template.format(**names), action)

    def _variables(self, mapping: dict[Any, Any]) -> dict[str, Any]:
        return {slot.name: self._entities[thing.name] for slot, thing in mapping.items()}

    def _describe(self, rule: str, mapping: dict[Any, Any]) -> str:
        context = {
            "state": self._state,
            "facts": list(self._state.facts),
            "variables": self._variables(mapping),
            "mapping": mapping,
            "entity_infos": self._entities,
        }
        return self._logic.grammar.derive(rule, context)


def display_names(ids: Iterable[str]) -> dict[str, str]:
    """ALFWorld's names, such as "cabinet 1". Each kind is numbered from its last id backwards."""
    names = {}
    seen: Counter[str] = Counter()
    for name in sorted(ids, reverse=True):
        kind, placed, _ = name.partition("_bar_")
        if placed:
            kind += "basin" if "basin" in name else ""
            seen[kind] += 1
        names[name] = f"{kind} {seen[kind]}" if placed else name
    return names


def _entities(facts: Iterable[Any]) -> dict[str, Any]:
    types = {thing.name: thing.type for fact in facts for thing in fact.arguments}
    entities = {}
    for key, name in display_names(types).items():
        entity = entities[key] = EntityInfo(key, types[key])
        entity.name, entity.definite, entity.indefinite = name, "the", "a"
    return entities


@contextmanager
def _alone() -> Iterator[None]:
    """The parsers and the PDDL translator are global too, and the translator replaces sys.argv."""
    with _LOCK:
        arguments = sys.argv
        try:
            yield
        finally:
            sys.argv = arguments


def _forget_propositions() -> None:
    """TextWorld keeps each one that it ever made, some 800 a game. They compare by value."""
    for key in [key for key in list(_memento_cache) if key[0] is Proposition]:
        del _memento_cache[key]
