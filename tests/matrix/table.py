"""Writes docs/compatibility.md from the matrix: python -m tests.matrix.table"""

from itertools import groupby
from pathlib import Path

import rlkit
from tests.matrix.cells import Refusal, cells, fit

PATH = Path(__file__).parents[2] / "docs" / "compatibility.md"
OPENING = """\
# Which modules each agent takes

<!-- Written by `python -m tests.matrix.table`. -->

A ✓ means that, on spaces that suit the module, the pair learns with a visible effect, resumes from
a checkpoint and exports. `make test-matrix` tests each one. `set` refuses
every other pair with the reason. Agents that take the same modules share a column. Agents and
modules that are only for [text tasks](language.md) are not listed.
"""


def text():
    builtin = {
        (e.kind, e.name)
        for k in rlkit.registry.kinds
        for e in rlkit.registry.entries(k)
        if e.plugin == "rlkit"
    }
    ours = [c for c in cells() if {("agent", c.agent), (c.slot, c.module)} <= builtin]
    lines = [OPENING]
    for slot, group in groupby(ours, lambda cell: cell.slot):
        taken, modules, columns = {}, {}, {}
        for cell in group:
            modules[cell.module] = None
            taken.setdefault(cell.agent, []).append(not isinstance(fit(cell), Refusal))
        for agent, marks in taken.items():
            columns.setdefault(tuple(marks), []).append(rlkit.registry.get("agent", agent).__name__)
        heads = [
            ", ".join(names) if len(columns) > 1 else "Every agent" for names in columns.values()
        ]
        lines += [f"## {slot.capitalize()}\n", row("", *heads), "|---" * (len(heads) + 1) + "|"]
        for index, module in enumerate(modules):
            lines.append(row(f"`{module}`", *("✓" if marks[index] else "" for marks in columns)))
        lines.append("")
    return "\n".join(lines)


def row(*values):
    return f"| {' | '.join(values)} |"


if __name__ == "__main__":
    PATH.write_text(text())
