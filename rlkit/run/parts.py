"""One part of a checkpoint: a tree of values, as arrays and a JSON outline that points to them.

In the outline, lists and JSON's own scalars stand for themselves. Every object says by its first
key what it stands for: dict, tuple, float, array, scalar or file.
"""

import json
import math
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rlkit.run.attachments import Attachment
from rlkit.run.documents import MAX_DEPTH, check_node, parse_object, unsavable
from rlkit.run.tensorfile import Entry, TensorFile

_PLAIN_DTYPE = re.compile(r"[<>|][biufcmMSU]\d+(\[\w+\])?")


class Part:
    """A tree that is checked and ready to be written. It shares the tree's arrays."""

    def __init__(self, name: str, tree: Any) -> None:
        self.attachments: list[Attachment] = []
        self._entries: dict[str, Entry] = {}
        outline = json.dumps({"root": self._outline(tree, name, 0)}, separators=(",", ":"))
        self.file = TensorFile(name, self._entries, {"outline": outline})

    def _outline(self, value: Any, where: str, depth: int) -> Any:
        check_node(value, where, depth)
        if isinstance(value, np.generic) and not isinstance(value, str):
            return self._array("scalar", np.asarray(value), where)
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [self._outline(v, f"{where}[{i}]", depth + 1) for i, v in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            pairs = {k: self._outline(v, f"{where}.{k}", depth + 1) for k, v in value.items()}
            return {"dict": pairs}
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            return self._array("array", np.asarray(value), where)
        if hasattr(value, "detach") and hasattr(value, "numpy"):
            return self._tensor(value, where)
        if isinstance(value, Path):
            return self._file(value, where)
        raise unsavable(
            where,
            f"it is a {type(value).__name__}, and a checkpoint holds no pickles. "
            "Use dicts, lists, numbers, text, arrays and tensors.",
        )

    def _array(self, kind: str, array: np.ndarray, where: str) -> dict[str, Any]:
        if not _PLAIN_DTYPE.fullmatch(array.dtype.str):
            raise unsavable(
                where, f"its dtype is {array.dtype}. Use arrays of numbers, one for each field."
            )
        entry = Entry.of(array)
        node: dict[str, Any] = {kind: self._add(entry, where)}
        if entry.code == "U8" and array.dtype != np.uint8:
            node.update(dtype=array.dtype.str, shape=array.shape)
        return node

    def _tensor(self, tensor: Any, where: str) -> dict[str, Any]:
        is_bfloat16 = str(tensor.dtype) == "torch.bfloat16"
        try:
            tensor = tensor.detach()
            if is_bfloat16:  # NumPy lacks it, so its bits travel as integers
                tensor = tensor.view(sys.modules["torch"].int16)
            array = tensor.numpy(force=True)
        except (TypeError, RuntimeError) as error:
            raise unsavable(where, f"the tensor is not a dense array ({error})") from None
        if is_bfloat16:
            return {"array": self._add(Entry(array, "BF16", array.shape), where)}
        return self._array("array", array, where)

    def _file(self, path: Path, where: str) -> dict[str, Any]:
        if not path.is_file():
            raise unsavable(where, f"there is no file at {path}. To save only a name, use str.")
        attachment = Attachment.of(path)
        self.attachments.append(attachment)
        return {"file": attachment.name, "size": attachment.size, "sha256": attachment.sha256}

    def _add(self, entry: Entry, where: str) -> str:
        name = where.encode(errors="replace").decode()
        while name in self._entries:  # the key "a.b" beside the key "b" inside "a"
            name += "'"
        self._entries[name] = entry
        return name


def restore_part(
    arrays: dict[str, np.ndarray],
    metadata: Mapping[str, str],
    find_file: Callable[[Mapping[str, Any]], Path],
) -> Any:
    """The tree that a `Part` was made from. `find_file` checks an attachment and gives its path."""

    def restore(node: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests over {MAX_DEPTH} deep")
        match node:
            case [*items]:
                return [restore(item, depth + 1) for item in items]
            case {"tuple": [*items]}:
                return tuple(restore(item, depth + 1) for item in items)
            case {"dict": {**pairs}}:
                return {key: restore(item, depth + 1) for key, item in pairs.items()}
            case {"float": str(text)}:
                return float(text)
            case {"array": str(name)}:
                return _retyped(arrays.pop(name), node)
            case {"scalar": str(name)}:
                return _retyped(arrays.pop(name), node)[()]
            case {"file": _}:
                return find_file(node)
            case {}:
                raise ValueError("it holds an unknown kind of value")
        return node

    return restore(parse_object(metadata["outline"])["root"], 0)


def _retyped(array: np.ndarray, node: Mapping[str, Any]) -> np.ndarray:
    if "dtype" not in node:
        return array
    if not _PLAIN_DTYPE.fullmatch(node["dtype"]):
        raise ValueError(f"it names the dtype {node['dtype']!r:.80}")
    return array.view(node["dtype"]).reshape(node["shape"])
