"""Modules with one fault each. `breaks` says which clause must find it, and in what words."""

from dataclasses import dataclass
from typing import Any

FAULTS = []


@dataclass(frozen=True)
class Fault:
    kind: str
    clause: str
    words: str  # a pattern, for what was found and its likely cause
    target: Any
    how: dict

    def __str__(self):
        return f"{self.kind}-{self.clause}-{self.target.__name__}"


def breaks(kind, clause, words, **how):
    def note(target):
        FAULTS.append(Fault(kind, clause, words, target, how))
        return target

    return note
