"""Repair: choose the patch that makes a mutated function pass its assertion again."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import compress, islice
from pathlib import Path
from typing import Annotated, NamedTuple

from rlkit.common.errors import DataError
from rlkit.common.options import Count, Natural, Range
from rlkit.common.replies import match_choice
from rlkit.language.tasks.base import InvalidActionError, Outcome, Scene
from rlkit.language.tasks.cruxeval.env import CruxEval, verdict
from rlkit.language.tasks.cruxeval.mutations import Edit, Program, usage_in
from rlkit.language.tasks.cruxeval.rows import MOST_BYTES, Row
from rlkit.language.tasks.cruxeval.sandbox import Limits, assertion, hold

_RULES = (
    "One line of this Python code has a bug, so the assertion fails. Reply with the patch that "
    "makes it hold."
)
_LIMITS = Limits(lines=10_000)  # many mutants never end


class Puzzle(NamedTuple):
    code: str
    patches: tuple[str, ...]  # each like "line 2: return x"
    fix: str


class Repair(CruxEval):
    """Exactly one of the patches works. A row that has too few mutations gives way to the next.

    Args:
        num_patches: How many there are to choose from.
        mutation_seed: Another seed puts other bugs into the same functions.
    """

    def __init__(
        self,
        *,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 2,
        history: Natural | None = None,
        num_patches: Annotated[int, Range(2, 8)] = 4,
        mutation_seed: Natural = 0,
    ) -> None:
        self.sizes = replace(self.sizes, choices=num_patches * MOST_BYTES)
        super().__init__(data_dir=data_dir, split=split, max_steps=max_steps, history=history)
        self.num_patches, self.mutation_seed = num_patches, mutation_seed

    def begin(self, split: str, number: int) -> Scene:
        rows = self.rows(split)
        seed = f"{self.mutation_seed} {rows[number].id}"
        for row in rows[number:] + rows[:number]:
            if puzzle := _puzzle(self.path, row, self.num_patches, seed):
                self.row, self.puzzle = row, puzzle
                lines = [f"{n} {line}" for n, line in enumerate(puzzle.code.split("\n"), 1)]
                shown = "\n".join([*lines, f"assert {row.call} == {row.output}"])
                return Scene(_RULES, shown, puzzle.patches)
        raise DataError(
            f"No function of the split {split} in {self.path} has {self.num_patches} mutations "
            "that break it. Lower num_patches, or add rows."
        )

    def understand(self, action: str, choices: Sequence[str]) -> str:
        """The new line alone will do, if only one patch has it."""
        action = action.strip().removeprefix("```python").strip("`")
        if choice := match_choice(action, choices):
            return choice
        lines = [choice.partition(": ")[2] for choice in choices]
        if (line := match_choice(action, lines)) and lines.count(line) == 1:
            return choices[lines.index(line)]
        raise InvalidActionError("Reply with one of these patches:\n" + "\n".join(choices))

    def respond(self, action: str) -> Outcome:
        return verdict(action == self.puzzle.fix)

    def solution(self) -> str:
        return self.puzzle.fix


@lru_cache(maxsize=4_096)
def _puzzle(path: Path, row: Row, size: int, seed: str) -> Puzzle | None:
    """Of `size` edits that each break the code, any one is the bug and the others are the decoys.

    Every patch is then one edit away from the code shown, at a place chosen in the same way.
    """
    program, draw = Program(row.code), random.Random(f"{seed} {row.id}")
    original, breaking = program.text(), list[Edit]()
    edits = (e for e in program.edits(usage_in(path), draw) if _patch(original, program.text(e)))
    while batch := list(islice(edits, size + 2)):
        unsound, *broken = _failing(row, [original, *map(program.text, batch)])
        if unsound:
            raise row.failure()
        breaking += compress(batch, broken)
        if len(breaking) < size:
            continue
        bug = breaking[draw.randrange(size)]
        code = program.text(bug)
        others = [program.text(bug, edit) for edit in breaking if edit is not bug]
        decoys = (_patch(code, text) for text in compress(others, _failing(row, others)))
        fix = _patch(code, original)
        patches = list(dict.fromkeys(filter(None, [fix, *decoys])))[:size]
        if len(patches) == size:
            draw.shuffle(patches)
            return Puzzle(code, tuple(patches), fix)
    return None


def _failing(row: Row, programs: Iterable[str]) -> list[bool]:
    return [not held for held in hold((assertion(row, code=code) for code in programs), _LIMITS)]


def _patch(before: str, after: str) -> str:
    """The one line that differs, or nothing if it is not just one."""
    old, new = before.split("\n"), after.split("\n")
    changed = [n for n, (was, now) in enumerate(zip(old, new, strict=False)) if was != now]
    if len(old) != len(new) or len(changed) != 1:
        return ""
    return f"line {changed[0] + 1}: {new[changed[0]].strip()}"
