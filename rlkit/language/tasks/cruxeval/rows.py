"""The rows of cruxeval.jsonl, and their splits."""

import ast
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from rlkit.common.errors import DataError
from rlkit.common.prose import to_bytes
from rlkit.language.tasks.cruxeval.literals import literal, literal_arguments, parse
from rlkit.language.tasks.records import field, reading

MOST_BYTES = 1_024  # of a row's code, input and output together
_TEST_EVERY = 4


@dataclass(frozen=True)
class Row:
    id: str
    code: str
    input: str
    output: str
    has_literal_input: bool
    where: str  # the file and the line

    @property
    def call(self) -> str:
        return f"f({self.input})"

    def failure(self) -> DataError:
        return DataError(
            f"Cannot use {self.where}: its code does not turn its input into its output within "
            "the sandbox's limits. Correct it, or download it again with `rlkit data`."
        )


def rows_of(path: Path, split: str) -> tuple[Row, ...]:
    """Every fourth row is for testing and the others for training. Any other split has all."""
    rows = read_rows(path)
    if split == "train":
        return tuple(row for number, row in enumerate(rows, 1) if number % _TEST_EVERY)
    return rows[_TEST_EVERY - 1 :: _TEST_EVERY] if split == "test" else rows


@cache
def read_rows(path: Path) -> tuple[Row, ...]:
    with reading(path):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        if not any(map(str.strip, lines)):
            raise ValueError("it has no rows")
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            with reading(path, f"line {number}"):
                rows.append(_row(json.loads(line), f"{path}, line {number}"))
    return tuple(rows)


def _row(record: object, where: str) -> Row:
    name, code, given, output = (field(record, k, str) for k in ("id", "code", "input", "output"))
    if (size := len(to_bytes(code + given + output))) > MOST_BYTES:
        raise ValueError(f"it takes {size:,} bytes, and {MOST_BYTES:,} fit")
    if not any(isinstance(s, ast.FunctionDef) and s.name == "f" for s in parse(code).body):
        raise ValueError("its code defines no function f")
    literal(output)
    parse(f"f({given})")
    try:
        literal_arguments(given)
    except ValueError:
        return Row(name, code, given, output, False, where)
    return Row(name, code, given, output, True, where)
