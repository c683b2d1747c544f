"""The cells and numbers of a table, as people and spreadsheets save one."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from rlkit.common.errors import DataError

_DELIMITERS = "\t;,"
_TITLE_ROWS = 50  # the most that may stand above the headings
_NO_NUMBER = re.compile(
    r"|[+-]?(nan|inf|infinity)|#?n/?a|<na>|null|none|[-–—]+|#[\w/]+[!?]"
    r"|fail(ed)?|crash(ed)?|error|diverged|oom|timeout",
    re.I,
)
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other} '’]\d{{3}})+|\d*)([{mark}]\d*)?"
        r"(e[+-]?\d+)? ?%?",
        re.I | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_DECIMAL_OPTION = "Give decimal='.' or decimal=',' (--decimal), for the mark before a fraction."


class Cell(NamedTuple):
    line: int
    text: str


class Sheet:
    """Headings and rows. `rank` counts what a row has of the headings that are looked for."""

    def __init__(self, path: Path, rank: Callable[[list[str]], int]) -> None:
        self.path, self.notes = path, list[str]()
        text = unicodedata.normalize("NFC", read_text(path))
        splits = {delimiter: self._split(text, delimiter) for delimiter in _DELIMITERS}
        candidates = [
            ((rank(cells), sum(map(bool, cells)), -index), delimiter, index)
            for delimiter, rows in splits.items()
            for index, (_, cells) in enumerate(rows[:_TITLE_ROWS])
            if rank(cells) or _is_above_numbers(cells, rows[index + 1 : index + 2])
        ]
        if not candidates:
            raise DataError(
                f"{path} has no row of headings, such as method,task,seed,score. Add one, with "
                "commas, semicolons or tabs between the cells."
            )
        _, self.delimiter, index = max(candidates, key=lambda candidate: candidate[0])
        rows = splits[self.delimiter]
        self.line, self.headings = rows[index]
        for line, cells in rows[:index]:
            if any(map(is_number, cells)):
                self.pass_over(line, cells, "stands above the headings")
        self.rows = [row for line, cells in rows[index + 1 :] if (row := self._row(line, cells))]
        if not self.rows:
            raise DataError(f"{path} has headings on line {self.line}, but no rows below them.")

    def error(self, line: int, why: str) -> DataError:
        return DataError(f"Line {line} of {self.path} {why}")

    def pass_over(self, line: int, cells: Iterable[str], why: str) -> None:
        text = " ".join(cell for cell in cells if cell)
        self.notes.append(f"Line {line} of {self.path.name} ({text:.60}) {why}, and is not read.")

    def numbers(self, cells: Iterable[Cell], decimal: str | None) -> dict[str, float]:
        """What each text stands for: NaN if it is empty, or a word for no number."""
        first: dict[str, Cell] = {}
        for cell in cells:
            first.setdefault(cell.text, cell)
        found = {text: math.nan for text in first if _NO_NUMBER.fullmatch(text)}
        readings = {cell: _readings(text) for text, cell in first.items() if text not in found}
        for cell, values in readings.items():
            if not values:
                fix = (
                    "Give each run's own score: a mean and a spread cannot be resampled."
                    if re.search(r"±|\+/?-", cell.text)
                    else "Correct it. The cell of a run that failed may be empty."
                )
                raise self.error(cell.line, f"has {cell.text!r:.80} in place of a number. {fix}")
        mark = decimal or self._decimal_mark(readings)
        for cell, values in readings.items():
            if mark not in values:
                raise self.error(
                    cell.line,
                    f"has {cell.text!r}, which is no number with decimal={mark!r}. "
                    "Correct the one or the other.",
                )
            found[cell.text] = values[mark]
        return found

    def _decimal_mark(self, readings: dict[Cell, dict[str, float]]) -> str:
        """One mark holds for the whole table, so a 0,5 anywhere settles what 1,234 is."""
        proof = {next(iter(v)): cell for cell, v in reversed(readings.items()) if len(v) == 1}
        if len(proof) == 2:
            first, second = sorted(proof.values())
            raise self.error(
                second.line,
                f"has {second.text!r}, but line {first.line} has {first.text!r}, with another "
                "decimal mark. Use the same throughout.",
            )
        if proof:
            return next(iter(proof))
        for cell, values in readings.items():
            if values["."] == values[","]:
                continue
            if "," in cell.text or self.delimiter == ";":
                low, high = sorted(values.values(), key=abs)
                raise self.error(
                    cell.line,
                    f"has {cell.text!r}, which may be {low:g} or {high:g}. {_DECIMAL_OPTION}",
                )
            if self.delimiter == "\t":
                self.notes.append(f"In {self.path.name}, the point in {cell.text} is decimal.")
                break
        return "."

    def _split(self, text: str, delimiter: str) -> list[tuple[int, list[str]]]:
        """The rows that are not empty, each with the line on which it starts."""
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        rows, line = [], 1
        try:
            for cells in reader:
                if any(tidy := [" ".join(cell.split()) for cell in cells]):
                    rows.append((line, tidy))
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"is not CSV ({error}). Look for an open quote.") from None
        return rows

    def _row(self, line: int, cells: list[str]) -> list[Cell]:
        width = len(self.headings)
        if [c.casefold() for c in cells] == [h.casefold() for h in self.headings]:
            return []  # files were joined
        is_remark = cells[0].startswith("#") and not _NO_NUMBER.fullmatch(cells[0])
        if len(cells) == 1 < width and any(d in cells[0] for d in _DELIMITERS) and not is_remark:
            raise self.error(
                line,
                f"({cells[0]:.60}) is not split by {self.delimiter!r}, as the headings are. "
                "Use the same throughout, and close every quote.",
            )
        if (len(cells) == 1 < width or is_remark) and not any(cells[1:]) and " " in cells[0]:
            self.pass_over(line, cells, "is a remark")
            return []
        named = max(index for index, heading in enumerate(self.headings) if heading) + 1
        if extra := next((cell for cell in cells[named:] if cell), None):
            raise self.error(
                line,
                f"has {extra!r:.80} under no heading. Add one, or put quotes around a name or "
                f"number that holds {self.delimiter!r}.",
            )
        return [Cell(line, text) for text in (cells + [""] * width)[:width]]


def read_text(path: Path) -> str:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(f'{path} is not text in UTF-8. Save it as "CSV UTF-8".')
    if not text.strip():
        raise DataError(f"{path} is empty.")
    return text.replace("\ufeff", "")  # files that were joined each bring one


def is_number(text: str) -> bool:
    return bool(_readings(text))


def is_words(text: str) -> bool:
    """Whether it is neither a number nor the lack of one, nor a mistyped one."""
    return not (_NO_NUMBER.fullmatch(text) or re.match(r"\W?\d", text) or is_number(text))


def _readings(text: str) -> dict[str, float]:
    """The value under each decimal mark with which the text is a number."""
    text = text.replace("−", "-").removeprefix("'")
    return {
        mark: float(re.sub(rf"[^\deE+{mark}-]", "", text).replace(",", "."))
        / (100 if text.endswith("%") else 1)
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text)
    }


def _is_above_numbers(cells: list[str], below: list[tuple[int, list[str]]]) -> bool:
    if len(cells) < 2 or any(map(is_number, cells)) or not below:
        return False
    return any(map(is_number, below[0][1]))
