"""Tells the public API from the rest."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])


def internal(method: F) -> F:
    """It is no part of the public API, and may change in any release."""
    vars(method)["internal"] = True
    return method


def public_modules() -> dict[str, Path]:
    """Each module that has an `__all__`, by name, with its file. None of them is imported."""
    root = Path(__file__).parents[1]
    found = {}
    for file in root.rglob("*.py"):
        if re.search(r"^__all__\b", file.read_text("utf-8"), re.MULTILINE):
            parts = file.relative_to(root.parent).with_suffix("").parts
            found[".".join(parts).removesuffix(".__init__")] = file
    return dict(sorted(found.items()))
