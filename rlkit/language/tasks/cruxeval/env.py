"""What the three CRUXEval tasks share."""

from typing import ClassVar

from rlkit.common.errors import DataError
from rlkit.common.options import Count, Natural
from rlkit.language.tasks.base import Outcome, Sizes, TextEnv
from rlkit.language.tasks.cruxeval.rows import Row, read_rows, rows_of
from rlkit.language.tasks.data import data_folder


class CruxEval(TextEnv):
    """The first answer that is understood ends the episode, with a reward of 1 or 0."""

    splits: ClassVar[tuple[str, ...]] = ("train", "all", "test")
    sizes = Sizes(task=256, history=8_192, observation=2_048, choices=1, action=2_048)
    row: Row  # the one being played

    def __init__(
        self,
        *,
        data_dir: str | None = None,
        split: str | None = None,
        max_steps: Count = 2,
        history: Natural | None = None,
    ) -> None:
        super().__init__(max_steps=max_steps, history=history, split=split, sizes=self.sizes)
        self.path = data_folder("cruxeval", data_dir).resolve() / "cruxeval.jsonl"
        read_rows(self.path)

    def rows(self, split: str) -> tuple[Row, ...]:
        return rows_of(self.path, split)

    def count(self, split: str) -> int:
        if count := len(self.rows(split)):
            return count
        raise DataError(f"{self.path} has no row of the split {split}. Play another, or add rows.")


def verdict(right: bool) -> Outcome:
    return Outcome("Correct." if right else "Wrong.", reward=float(right), done=True, success=right)
