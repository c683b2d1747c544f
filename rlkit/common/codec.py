"""The space codec: the one place that knows how Gymnasium spaces are laid out.

A value of a space is a *tree*: an array, or dicts and tuples of trees. Its *leaves* are those
arrays in a fixed order. Code that stores or moves values handles a list of leaves, and so needs no
case for Dict or Tuple.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from rlkit.common.errors import SpaceError
from rlkit.common.leaf import Leaf, leaf_from_json, leaf_of
from rlkit.common.prose import Prose
from rlkit.common.text import text_from_json

__all__ = ["Codec", "Leaves", "Tree"]

Tree: TypeAlias = Any
Leaves: TypeAlias = list[np.ndarray]


class Codec:
    """Turns the values of one space into leaves and back.

    `name` starts each leaf's key: a Box's is `obs`, and a nested one's `obs.arm.0`.
    """

    def __init__(self, space: spaces.Space, name: str = "obs") -> None:
        self.space = space
        self.name = name
        self.leaves = tuple(_walk(space, name, ()))
        self.nested = isinstance(space, spaces.Dict | spaces.Tuple)
        keys = [leaf.key for leaf in self.leaves]
        if len(set(keys)) < len(keys):
            twice = next(key for key in keys if keys.count(key) > 1)
            raise SpaceError(f"Two parts of the space are both called {twice!r}. Rename one key.")
        texts = [leaf.key for leaf in self.leaves if leaf.kind == "Text"]
        if texts and name == "action":
            raise SpaceError(
                f"{texts[0]} is text, which only a language agent can write. Derive the env from "
                "rlkit.language.TextEnv, or wrap it so that it takes a Discrete choice."
            )

    def flatten(self, tree: Tree) -> list[Any]:
        """The leaves of `tree`, as they are: arrays or tensors, batched or not."""
        if not self.nested:
            return [tree]
        return [_pick(tree, leaf) for leaf in self.leaves]

    def unflatten(self, leaves: Sequence[Any]) -> Tree:
        """The inverse of `flatten`."""
        return _assemble(self.space, iter(leaves)) if self.nested else leaves[0]

    def stack(self, trees: Sequence[Tree]) -> Leaves:
        """Copies single values into leaves with a leading batch axis, checking their shapes."""
        columns = zip(*map(self.flatten, trees), strict=True) if self.nested else (trees,)
        return [
            leaf.batch(column, len(trees))
            for leaf, column in zip(self.leaves, columns, strict=True)
        ]

    def batch(self, tree: Tree, rows: int) -> Leaves:
        """Copies a value that has a leading axis of `rows` into leaves, checking their shapes."""
        return [
            leaf.batch(value, rows)
            for leaf, value in zip(self.leaves, self.flatten(tree), strict=True)
        ]

    def accept(self, tree: Tree) -> tuple[Leaves, bool]:
        """A caller's value, single or batched, as checked leaves; and whether it was batched."""
        is_pair = type(tree) is tuple and len(tree) == 2 and isinstance(tree[1], dict)
        if is_pair and not isinstance(self.space, spaces.Tuple):
            raise SpaceError(
                f"{self.name} is a pair that ends in a dict, as reset() returns. "
                "Unpack it: obs, info = env.reset()."
            )
        leaf = self.leaves[0]
        first = leaf.array(self.flatten(tree)[0])
        batched = first.ndim == len(leaf.shape) + 1 and first.shape[1:] == leaf.shape
        if not batched and first.shape != leaf.shape:
            raise SpaceError(
                f"{leaf.key} has shape {first.shape}, but must be {leaf.shape}, "
                "or that with one leading batch axis."
            )
        leaves = self.batch(tree, len(first)) if batched else self.stack([tree])
        if self.nested:
            _refuse_extras(self.space, tree, self.name)
        if fault := self.find_fault(leaves):
            raise SpaceError(f"{fault[1]} (row {fault[0]})." if batched else f"{fault[1]}.")
        return leaves, batched

    def row(self, leaves: Leaves, index: int) -> Tree:
        """One row of batched leaves, as the single value that an environment takes."""
        pairs = zip(self.leaves, leaves, strict=True)
        return self.unflatten([leaf.value(array[index]) for leaf, array in pairs])

    def rows(self, leaves: Leaves) -> Tree:
        """Batched leaves, as the value that a vector env takes."""
        pairs = zip(self.leaves, leaves, strict=True)
        return self.unflatten([leaf.values(array) for leaf, array in pairs])

    def find_fault(self, leaves: Leaves) -> tuple[int, str] | None:
        """The first row with a value that is not finite or not a valid choice, and what it is."""
        for leaf, array in zip(self.leaves, leaves, strict=True):
            if fault := leaf.find_fault(array):
                return fault
        return None

    def same_layout(self, other: "Codec") -> bool:
        """Whether both have the same keys, shapes and choices. Dtypes and bounds may differ."""
        return [leaf.layout for leaf in self.leaves] == [leaf.layout for leaf in other.leaves]

    def __str__(self) -> str:
        if not self.nested:
            return str(self.leaves[0])
        return "{" + ", ".join(f"{leaf.key}: {leaf}" for leaf in self.leaves) + "}"


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    """A description that `space_from_json` turns back into an equal space."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[k, space_to_json(s)] for k, s in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [space_to_json(s) for s in space]}
    return leaf_of(space, "space", ()).to_json()


def space_from_json(data: Mapping[str, Any]) -> spaces.Space:
    if data["type"] == "Dict":  # given pairs, Dict keeps their order
        return spaces.Dict([(key, space_from_json(item)) for key, item in data["spaces"]])
    if data["type"] == "Tuple":
        return spaces.Tuple([space_from_json(item) for item in data["spaces"]])
    if data["type"] == "Prose":
        return Prose(data["max_length"])
    return text_from_json(data) if data["type"] in ("Text", "Sentence") else leaf_from_json(data)


def _walk(space: spaces.Space, key: str, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield leaf_of(space, key, path)
        return
    if not len(space):
        raise SpaceError(f"{key} is an empty {type(space).__name__} space. Remove it.")
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    for part, child in parts:
        yield from _walk(child, f"{key}.{part}", (*path, part))


def _pick(tree: Tree, leaf: Leaf) -> Any:
    try:
        for part in leaf.path:
            tree = tree[part]
    except (KeyError, IndexError, TypeError):
        found = f"the keys {list(tree)}" if isinstance(tree, Mapping) else type(tree).__name__
        raise SpaceError(f"{leaf.key} is missing: in its place there is {found}.") from None
    return tree


def _refuse_extras(space: spaces.Space, tree: Tree, key: str) -> None:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return
    parts = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
    if len(tree) > len(parts):
        given = tree if isinstance(tree, Mapping) else range(len(tree))
        extra = next(part for part in given if part not in parts)
        raise SpaceError(f"{key}.{extra} is not in the space, which has {list(parts)}. Remove it.")
    for part, child in parts.items():
        _refuse_extras(child, tree[part], f"{key}.{part}")


def _assemble(space: spaces.Space, leaves: Iterator[Any]) -> Tree:
    if isinstance(space, spaces.Dict):
        return {key: _assemble(child, leaves) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assemble(child, leaves) for child in space)
    return next(leaves)
