"""ARC-AGI-1: infer a rule from a few pairs of grids, and apply it to a new one."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rlkit.common.errors import ConfigError, DataError
from rlkit.common.options import Count, Natural
from rlkit.language.tasks.base import InvalidActionError, Outcome, Scene, Sizes, TextEnv
from rlkit.language.tasks.data import data_folder
from rlkit.language.tasks.records import field, read_json, reading

_RULES = (
    "One rule turns each input grid into its output grid. Each digit is a colour. "
    "Reply with the output grid for the test input, one row a line."
)
_ATTEMPTS = 2
_LONGEST_SIDE = 30
_SIZES = Sizes(task=8_192, history=16_384, observation=1_280, choices=1, action=4_096)

_NESTED_LISTS = re.compile(r"\[\s*(?:\[[^][]*\][\s,]*)+\]")
_INNER_LIST = re.compile(r"\[([^][]*)\]")
_ROW = re.compile(r"[\s\[`|]*[0-9][0-9\s,|]*+[\s\]`,.]*")


class Pair(NamedTuple):
    """Two grids, each as lines of digits."""

    input: str
    output: str


class Puzzle(NamedTuple):
    prompt: str
    tests: tuple[Pair, ...]
    cells: int


class Arc(TextEnv):
    """Each test input gets two attempts, and the reward is 1 once all of them are right.

    Args:
        max_cells: Keeps the tasks that have at most this many cells in all their grids.
    """

    splits = ("training", "evaluation")

    def __init__(
        self,
        *,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 8,
        history: Natural | None = None,
        max_cells: Count | None = None,
    ) -> None:
        super().__init__(max_steps=max_steps, history=history, split=split, sizes=_SIZES)
        self.folder, self.max_cells = data_folder("arc", data_dir).resolve(), max_cells
        self.count(self.split)

    def count(self, split: str) -> int:
        return len(_kept(self.folder / split, self.max_cells))

    def begin(self, split: str, number: int) -> Scene:
        puzzle = _kept(self.folder / split, self.max_cells)[number]
        self._unsolved, self._misses = list(puzzle.tests), 0
        return Scene(puzzle.prompt, self._question())

    def respond(self, action: str) -> Outcome:
        if grid_in(action) != self._unsolved[0].output:
            self._misses += 1
            if self._misses == _ATTEMPTS:
                return Outcome("Wrong.", done=True)
            again = f"\n{self._question()}" if self.history is not None else ""
            return Outcome(f"Wrong. You have one more attempt.{again}")
        self._unsolved, self._misses = self._unsolved[1:], 0
        if self._unsolved:
            return Outcome(f"Correct.\n{self._question()}")
        return Outcome("Correct.", reward=1.0, done=True, success=True)

    def solution(self) -> str:
        return self._unsolved[0].output

    def _question(self) -> str:
        return f"Test input:\n{self._unsolved[0].input}"


def grid_in(reply: str) -> str:
    """The last grid of a reply, as lines of digits."""
    *_, last = [None, *_NESTED_LISTS.finditer(reply)]
    rows = _last_rows(reply[last.end() :] if last else reply)
    if last and not rows:
        rows = [re.findall(r"[^\s,]+", row) for row in _INNER_LIST.findall(last[0])]
    if not any(rows):
        raise InvalidActionError("Reply with a grid: one row of digits a line.")
    if not all(re.fullmatch("[0-9]", cell) for row in rows for cell in row):
        raise InvalidActionError("Each cell must be one digit from 0 to 9.")
    if len(widths := {len(row) for row in rows}) > 1:
        raise InvalidActionError(
            f"All rows must be equally long, but yours have {min(widths)} to {max(widths)} cells."
        )
    return "\n".join(map("".join, rows))


def _last_rows(text: str) -> list[list[str]]:
    """The cells of the last run of lines that hold only numbers. A label may precede the first."""
    rows: list[list[str]] = []
    for line in reversed(text.replace(":", "\n:\n").splitlines()):
        if _ROW.fullmatch(line):
            cells = re.findall("[0-9]+", line)
            rows.insert(0, list(cells[0]) if len(cells) == 1 else cells)
        elif rows:
            break
    return rows


@cache
def _kept(folder: Path, max_cells: int | None) -> tuple[Puzzle, ...]:
    puzzles = _puzzles(folder)
    if kept := tuple(p for p in puzzles if max_cells is None or p.cells <= max_cells):
        return kept
    raise ConfigError(
        f"max_cells={max_cells} leaves no task of the split {folder.name}, whose smallest has "
        f"{min(puzzle.cells for puzzle in puzzles)} cells. Raise it."
    )


@cache
def _puzzles(folder: Path) -> tuple[Puzzle, ...]:
    if paths := sorted(folder.glob("[!.]*.json")):
        return tuple(map(_puzzle, paths))
    raise DataError(f"{folder} has no .json tasks. Download them with `rlkit data arc`.")


def _puzzle(path: Path) -> Puzzle:
    record = read_json(path, dict)
    examples, tests = _pairs(path, record, "train"), _pairs(path, record, "test")
    shown = (f"Input:\n{pair.input}\nOutput:\n{pair.output}" for pair in examples)
    prompt = "\n\n".join([_RULES, *shown])
    with reading(path):
        if len(prompt) > _SIZES.task:
            raise ValueError(f"its examples take {len(prompt):,} bytes, and {_SIZES.task:,} fit")
    cells = sum(len(grid) - grid.count("\n") for pair in examples + tests for grid in pair)
    return Puzzle(prompt, tests, cells)


def _pairs(path: Path, record: dict[str, Any], part: str) -> tuple[Pair, ...]:
    with reading(path):
        if not (listed := field(record, part, list)):
            raise ValueError(f"{part!r} is empty")
    pairs = []
    for number, pair in enumerate(listed, 1):
        with reading(path, f"{part} pair {number}"):
            pairs.append(Pair(*(_lines(field(pair, key, list)) for key in Pair._fields)))
    return tuple(pairs)


def _lines(grid: list[Any]) -> str:
    widths = {len(row) if isinstance(row, list) else 0 for row in grid}
    if len(widths) != 1 or not all(0 < side <= _LONGEST_SIDE for side in (len(grid), *widths)):
        raise ValueError(f"a grid must be a rectangle with sides of 1 to {_LONGEST_SIDE}")
    if not all(type(cell) is int and 0 <= cell <= 9 for row in grid for cell in row):
        raise ValueError("a cell must be a whole number from 0 to 9")
    return "\n".join("".join(map(str, row)) for row in grid)
