"""The JSON files that people read too: a checkpoint's manifest and a run's config."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.common.errors import CheckpointError
from rlkit.common.version import __version__
from rlkit.run.disk import replacing

MAX_DEPTH = 64
MAX_BYTES = 16 * 2**20
_MAX_INT_BITS = 4096
_FLOAT = "$float"  # JSON has no infinity or NaN, so they are {"$float": "inf"}


def unsavable(where: str, why: str) -> CheckpointError:
    return CheckpointError(f"Cannot save {where:.200}: {why}")


def check_node(value: Any, where: str, depth: int) -> None:
    """Refuses what JSON would change, or could not give back."""
    if depth > MAX_DEPTH:
        raise unsavable(where, f"it nests over {MAX_DEPTH} deep, or holds itself. Flatten it.")
    if isinstance(value, int) and value.bit_length() > _MAX_INT_BITS:
        raise unsavable(where, f"it has over {_MAX_INT_BITS} bits. Use an array.")
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str):
                raise unsavable(where, f"its key {key!r} is not text. Use str keys, or a list.")


def to_document(value: Any, where: str, depth: int = 0) -> Any:
    """`value` as strict JSON data: NumPy scalars become Python's, and tuples become lists."""
    if isinstance(value, np.generic):
        value = value.item()
    check_node(value, where, depth)
    if isinstance(value, float) and not math.isfinite(value):
        return {_FLOAT: str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [to_document(item, f"{where}[{i}]", depth + 1) for i, item in enumerate(value)]
    if not isinstance(value, Mapping):
        raise unsavable(
            where, f"it is a {type(value).__name__}. Use numbers, text, lists and dicts."
        )
    if _FLOAT in value:
        raise unsavable(where, f"the key {_FLOAT!r} is reserved. Rename it.")
    return {key: to_document(item, f"{where}.{key}", depth + 1) for key, item in value.items()}


def from_document(value: Any, depth: int = 0) -> Any:
    """The inverse of `to_document`. Raises ValueError for what that cannot have made."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests over {MAX_DEPTH} deep")
    if isinstance(value, list):
        return [from_document(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if _FLOAT in value:
        return float(str(value[_FLOAT]))
    return {key: from_document(item, depth + 1) for key, item in value.items()}


def render(document: Any, indent: str = "") -> str:
    """JSON with a line for each key. A list of plain values stays on one line."""
    inner = indent + "  "
    if isinstance(document, dict) and document:
        lines = [f"{inner}{json.dumps(k)}: {render(v, inner)}" for k, v in document.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(document, list) and any(isinstance(item, dict | list) for item in document):
        return "[\n" + ",\n".join(inner + render(item, inner) for item in document) + f"\n{indent}]"
    return json.dumps(document)


def parse_object(data: bytes | str) -> dict[str, Any]:
    """A JSON object, or a ValueError that says why the data is not one."""
    try:
        document = json.loads(data)
    except RecursionError:
        raise ValueError(f"it nests over {MAX_DEPTH} deep") from None
    except ValueError as error:
        raise ValueError(f"it is not valid JSON ({error})") from None
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def read_object(path: Path) -> dict[str, Any]:
    """The JSON object in a file of bounded size, or a ValueError."""
    if not path.is_file():
        raise ValueError("it is not a plain file")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    return parse_object(path.read_bytes())


def heading(name: str, version: int) -> dict[str, Any]:
    """The keys that open a file of each format."""
    return {"format": name, "format_version": version, "package_version": __version__}


def write_object(path: Path, document: Mapping[str, Any]) -> None:
    """Replaces the file whole."""
    with replacing(path) as draft:
        draft.write_text(render(document) + "\n", encoding="utf-8")
