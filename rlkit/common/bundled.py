"""Folders of the project that ship inside the package."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent.parent
_IN_A_CHECKOUT = {"docs": "docs", "published": "hub/published"}


def bundled(name: Literal["docs", "published"]) -> Path:
    """The manual, or the hub's results and models. A checkout's own come before any copy."""
    if (_PACKAGE.parent / "rlkit_native" / "CMakeLists.txt").is_file():
        return _PACKAGE.parent / _IN_A_CHECKOUT[name]
    return _PACKAGE / "share" / name
