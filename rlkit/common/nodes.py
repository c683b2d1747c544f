"""Walks over JSON data."""

from collections.abc import Iterator, Mapping
from typing import Any


def nodes(value: Any, where: str = "") -> Iterator[tuple[str, Any]]:
    """`value` and everything inside it, each with its place."""
    yield where, value
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from nodes(item, f"{where}.{key}" if where else key)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from nodes(item, where)
