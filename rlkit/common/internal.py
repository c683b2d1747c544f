"""Marks the methods of public classes that are only for rlkit's other packages."""

from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])


def internal(method: F) -> F:
    """It is no part of the public API, and may change in any release."""
    vars(method)["internal"] = True
    return method
