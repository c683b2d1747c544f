"""Score tables, long (a score a row) and wide (a score a cell), and tables of reference scores."""

import math
import re
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rlkit.common.errors import suggest
from rlkit.common.wording import few
from rlkit.evaluation.readers import headings
from rlkit.evaluation.readers.names import ENV_ID, UNNAMED
from rlkit.evaluation.readers.sheet import Cell, Sheet, is_number, is_words
from rlkit.evaluation.results import Curve, Results, Run, Status

_NUMBERED = {
    "seed": re.compile(r"(?:(?:seed|run|trial|rep|s)[ _#=-]*)?(\d{1,20})", re.I),
    "step": re.compile(r"(?:time)?steps?[ _=-]*(\d+)", re.I),
}
_STATUSES: dict[Status, set[str]] = {
    "done": {"", "done", "ok", "finished", "complete", "completed", "success", "succeeded"},
    "failed": {"failed", "fail", "failure", "crashed", "error", "diverged"},
    "unfinished": {"unfinished", "running", "pending", "killed", "stopped", "timeout"},
}


class _Entry(NamedTuple):
    """One score, and what its row and heading say of it, by role."""

    cell: Cell
    about: dict[str, str]


def read_table(path: Path, decimal: str | None, column: str | None) -> Results:
    return _Table(path, column).results(decimal)


def read_ranges(path: Path, decimal: str | None) -> dict[str, tuple[float, float]]:
    sheet = Sheet(path, partial(headings.rank, known=headings.REFERENCE))
    headings.check_distinct(sheet)
    roles = headings.roles(sheet.headings, headings.REFERENCE)
    if not sheet.headings[0] and is_words(sheet.rows[0][0].text):
        roles.setdefault("task", 0)
    if missing := [role for role in headings.REFERENCE if role not in roles]:
        raise sheet.error(
            sheet.line,
            f"has no heading {missing[0]!r}. A reference needs task, low (or random) and "
            "high (or human).",
        )
    for role in ("low", "high"):
        alike = [h for h in sheet.headings if role in headings.roles([h], headings.REFERENCE)]
        if len(alike) > 1 and role not in map(headings.plain, alike):
            raise sheet.error(
                sheet.line, f"has {alike[0]!r} and {alike[1]!r}. Rename the right one {role!r}."
            )
    rows = [[row[roles[role]] for role in headings.REFERENCE] for row in sheet.rows]
    values = sheet.numbers((cell for row in rows for cell in row[1:]), decimal)
    ranges, lines = {}, dict[str, int]()
    for (line, task), *ends in rows:
        low, high = (values[cell.text] for cell in ends)
        if not (task and math.isfinite(low) and math.isfinite(high)):
            raise sheet.error(line, "lacks its task, its low or its high. Fill it in.")
        if (first := lines.setdefault(task.casefold(), line)) != line:
            raise sheet.error(line, f"has {task!r}, as line {first} does. Remove one.")
        if low == high:
            raise sheet.error(line, f"has {low:g} as both low and high. They must differ.")
        ranges[task] = (low, high)
    return ranges


class _Table:
    def __init__(self, path: Path, column: str | None) -> None:
        def rank(cells: list[str]) -> int:
            is_chosen = column is not None and column.casefold() in map(str.casefold, cells)
            return headings.rank(cells, headings.SCORES) + is_chosen

        self.sheet = sheet = Sheet(path, rank)
        headings.check_distinct(sheet)
        self.roles = headings.roles(sheet.headings, headings.SCORES)
        self.others = {
            index: heading
            for index, heading in enumerate(sheet.headings)
            if heading and index not in self.roles.values()
            if not re.fullmatch(r"Unnamed: \d+", heading)  # the index of pandas
        }
        score = self._score_column(column)
        if score is None:
            self.columns, self.source = self._wide_columns()
        else:
            self.columns, self.source = {score: {}}, f"the column {sheet.headings[score]!r}"
        self.unread = [repr(h) for index, h in self.others.items() if index not in self.columns]

    def results(self, decimal: str | None) -> Results:
        sheet, entries = self.sheet, self._entries()
        steps = [Cell(e.cell.line, e.about["step"]) for e in entries if "step" in e.about]
        values = sheet.numbers(sorted([*(entry.cell for entry in entries), *steps]), decimal)
        runs: dict[tuple[str, ...], dict[float, _Entry]] = defaultdict(dict)
        repeats = Counter[tuple[str, ...]]()
        for entry in entries:
            about, line = entry.about, entry.cell.line
            step = values[about["step"]] if steps else 0
            if not math.isfinite(step):
                raise sheet.error(line, f"has {about['step']!r} as its step. Give a number.")
            place = (about["method"].casefold(), about["task"].casefold())
            repeats[place] += 1
            about.setdefault("seed", "1" if steps else str(repeats[place]))
            first = runs[(*place, str(_seed(about["seed"])).casefold())].setdefault(step, entry)
            if first is not entry:
                raise self._repeated(entry, first)
        name = sheet.path.name
        notes = [f"{name}: scores are {self.source}{', at the last step' if steps else ''}."]
        if self.unread:
            notes.append(f"{name}: these columns are not read: {few(self.unread)}.")
        if "seed" not in self.roles and not any("seed" in c for c in self.columns.values()):
            self._check_rows_are_runs(entries)
            if not steps:
                notes.append(f"{name} names no seeds, so each row counts as a run.")
        found = [self._run(points, values) for points in runs.values()]
        return Results(found, notes=notes + sheet.notes)

    def _score_column(self, column: str | None) -> int | None:
        """None in a wide table."""
        sheet = self.sheet
        if column is not None:
            chosen = [i for i, h in self.others.items() if h.casefold() == column.casefold()]
            if not chosen:
                known = self.others.values()
                raise sheet.error(
                    sheet.line, f"has no column of scores {column!r}. {suggest(column, known)}"
                )
            return chosen[0]
        if self._numbered():
            return None
        likely = headings.score_columns(self.others)
        if len(likely) > 1:
            raise self._which_column([self.others[index] for index in likely])
        return likely[0] if likely else None

    def _numbered(self) -> tuple[str, dict[int, str]] | None:
        """The role and the numbers of headings such as "seed 1", "seed 2"."""
        for role, pattern in _NUMBERED.items():
            found = {i: m[1] for i, h in self.others.items() if (m := pattern.fullmatch(h))}
            if found and role not in self.roles:
                return role, found
        return None

    def _wide_columns(self) -> tuple[dict[int, dict[str, str]], str]:
        sheet, roles = self.sheet, self.roles
        names = {
            index: heading
            for index, heading in self.others.items()
            if not headings.is_aside(heading)
            if not all(is_words(row[index].text) for row in sheet.rows)
        }
        are_tasks = bool(names) and all(ENV_ID.fullmatch(name) for name in names.values())
        if 0 not in {*roles.values(), *names} and all(is_words(r[0].text) for r in sheet.rows):
            self._name_rows(are_tasks)
        if numbered := self._numbered():
            role, names = numbered
            bare = [int(self.others[index]) for index in names if self.others[index].isdecimal()]
            if len(bare) > 1 and all(number % 100 == 0 for number in bare):
                raise sheet.error(
                    sheet.line,
                    f"has the heading '{bare[-1]}', which may be a seed or a step count. "
                    f"Write 'seed {bare[-1]}' or 'step {bare[-1]}', and so for the others.",
                )
        elif not names or {"method", "task"} <= roles.keys():
            raise self._which_column(list(self.others.values()))
        else:
            role = "task" if "method" in roles or (are_tasks and "task" not in roles) else "method"
        listed = few([repr(self.others[index]) for index in names])
        source = f"the cells under {listed}, which are taken for {role}s"
        return {index: {role: name} for index, name in names.items()}, source

    def _name_rows(self, columns_are_tasks: bool) -> None:
        """Gives a role to a first column of names, whose heading is unknown or empty."""
        labels = [row[0].text for row in self.sheet.rows]
        if all(_NUMBERED["seed"].fullmatch(label) for label in labels):
            role = "seed"
        elif any(ENV_ID.fullmatch(label) for label in labels) or "method" in self.roles:
            role = "task"
        elif columns_are_tasks or "task" in self.roles:
            role = "method"
        else:
            raise self.sheet.error(
                self.sheet.line,
                f"does not say whether {labels[0]!r:.80} is a method or a task. "
                "Head the first column 'method' or 'task'.",
            )
        if self.roles.setdefault(role, 0) == 0:
            self.others.pop(0, None)

    def _entries(self) -> list[_Entry]:
        entries, unnamed = [], {"method": self.sheet.path.stem, "task": UNNAMED}
        for row in self.sheet.rows:
            # A quote keeps a spreadsheet from taking a name for a formula.
            about = {r: re.sub(r"^'(?=[=+@-])", "", row[i].text) for r, i in self.roles.items()}
            if self._sums_up(about):
                self.sheet.pass_over(row[0].line, (cell.text for cell in row), "sums up others")
                continue
            for role, text in about.items():
                if not text and role != "status":
                    raise self.sheet.error(row[0].line, f"names no {role}. Fill in every row.")
            entries += [_Entry(row[i], unnamed | about | more) for i, more in self.columns.items()]
        if not entries:
            raise self.sheet.error(self.sheet.line, "has only summaries below it. List the runs.")
        return entries

    def _sums_up(self, about: dict[str, str]) -> bool:
        """A method may well be called "mean", but then its row is filled in."""
        is_whole = all(text for role, text in about.items() if role != "status")
        return any(
            headings.is_summary(text) and not (role == "method" and is_whole)
            for role, text in about.items()
        )

    def _check_rows_are_runs(self, entries: list[_Entry]) -> None:
        """Without seeds, rows that differ in another column may be anything, such as episodes."""
        second = next((entry for entry in entries if entry.about["seed"] == "2"), None)
        unknown = [
            heading
            for index, heading in self.others.items()
            if index not in self.columns and not headings.is_aside(heading)
            if not headings.score_columns({index: heading})
            if len({row[index].text for row in self.sheet.rows}) > 1
        ]
        if second and unknown:
            raise self.sheet.error(
                second.cell.line,
                f"has a second score of {second.about['method']!r}, but no column names seeds. "
                f"If {unknown[0]!r} does, rename it 'seed'. If not, add such a column.",
            )

    def _run(self, points: dict[float, _Entry], values: dict[str, float]) -> Run:
        steps = sorted(points)
        scores = {step: values[points[step].cell.text] for step in steps}
        finite = {step: score for step, score in scores.items() if math.isfinite(score)}
        (line, text), about = points[steps[-1]]
        said = about.get("status", "")
        status = next((s for s, words in _STATUSES.items() if said.casefold() in words), None)
        if status is None:
            raise self.sheet.error(
                line, f"has the status {said!r:.80}. Write done, failed or unfinished."
            )
        error = None if status == "done" else f"Line {line} of {self.sheet.path.name} says {said}."
        if status == "done" and steps[-1] not in finite:
            status = "failed"
            error = f"Line {line} of {self.sheet.path.name} has {text or 'nothing'} for its score."
        first = next(iter(points.values())).about
        return Run(
            first["method"],
            first["task"],
            _seed(first["seed"]),
            scores[steps[-1]] if status == "done" else None,
            status,
            Curve(finite, finite.values()) if finite and len(steps) > 1 else None,
            error=error,
        )

    def _which_column(self, names: list[str]) -> Exception:
        if not names:
            return self.sheet.error(self.sheet.line, "has no column of scores. Add one, 'score'.")
        return self.sheet.error(
            self.sheet.line,
            f"does not say which column holds the scores: {' or '.join(map(repr, names[:8]))}. "
            f"Choose one, as in column={names[0]!r} (--column).",
        )

    def _repeated(self, entry: _Entry, first: _Entry) -> Exception:
        said = ", ".join(
            f"{role} {text!r:.80}"
            for role, text in entry.about.items()
            if role != "status" and (role in self.roles or role == "method")
        )
        hint = ""
        if self.unread:
            hint = (
                f" If they differ in {few(self.unread)}, which is not read, put that in the "
                "method's name, or rename the column 'seed' or 'step'."
            )
        return self.sheet.error(
            entry.cell.line,
            f"repeats line {first.cell.line}: {said}. Remove one, or give it another seed.{hint}",
        )


def _seed(text: str) -> int | str:
    whole = re.fullmatch(r"(\d{1,20})([.,]0{1,2})?", text)
    return int(whole[1]) if whole and is_number(text) else text
