"""A radix tree of token sequences, for finding how much of a context is already cached."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from rlkit.kernels.backend import native, why_not_native
from rlkit.kernels.inputs import KernelError, integers


class RadixTree:
    """Sequences of integer tokens. A shared prefix is stored once, and tokens are compared whole.

    Each stored token has a slot: an integer of the caller's, such as its row in a KV cache.
    A call costs O(the length of its sequence), however many are stored.
    """

    def __init__(self, sequences: Iterable[ArrayLike] = ()) -> None:
        self._tree = _Tree() if why_not_native() else native.echo.RadixTree()
        for tokens in sequences:
            self.insert(tokens)

    def __len__(self) -> int:
        """The number of tokens stored."""
        return self._tree.size()

    def insert(self, tokens: ArrayLike, slots: ArrayLike | None = None) -> int:
        """Adds a sequence, and returns how many of its tokens were there already.

        Those keep the slots that they had. By default a token's slot is its position.
        """
        sequence = _vector("tokens", tokens)
        places = np.arange(len(sequence)) if slots is None else _vector("slots", slots)
        if len(places) != len(sequence):
            raise KernelError(f"{len(sequence)} tokens need as many slots, but got {len(places)}.")
        return self._tree.insert(sequence, places)

    def match(self, tokens: ArrayLike) -> int:
        """The length of the longest prefix of `tokens` that a stored sequence also starts with."""
        return self._tree.match(_vector("tokens", tokens))

    def slots(self, tokens: ArrayLike) -> np.ndarray:
        """The slots of that prefix."""
        return self._tree.slots(_vector("tokens", tokens))

    def remove(self, tokens: ArrayLike) -> np.ndarray:
        """Undoes one `insert` of this sequence, and returns the slots that are no longer used."""
        freed = self._tree.remove(_vector("tokens", tokens))
        if freed is None:
            raise KernelError("This sequence is not in the tree. Remove only what was inserted.")
        return freed


def prefix_match(tokens: ArrayLike, cached: RadixTree | Iterable[ArrayLike]) -> int:
    """The length of the longest prefix that `tokens` shares with any cached sequence.

    A list of sequences is made into a tree at each call, so keep a RadixTree to match often.
    """
    if not isinstance(cached, RadixTree | Iterable):
        raise KernelError(f"cached is {cached!r}, but must be a RadixTree or a list of sequences.")
    return (cached if isinstance(cached, RadixTree) else RadixTree(cached)).match(tokens)


def _vector(name: str, values: ArrayLike) -> np.ndarray:
    array = integers(name, values)
    if array.ndim != 1:
        raise KernelError(f"{name} has shape {array.shape}, but must be a sequence of integers.")
    return array


@dataclass(eq=False)
class _Node:
    tokens: np.ndarray  # the run that leads here from the parent
    slots: np.ndarray
    children: dict[int, "_Node"] = field(default_factory=dict)  # by their first token
    ends: int = 0  # how many inserted sequences end here


class _Tree:
    """The reference, which defines what the C++ tree does."""

    def __init__(self) -> None:
        self._root, self._size = _Node(_NOTHING, _NOTHING), 0

    def size(self) -> int:
        return self._size

    def match(self, tokens: np.ndarray) -> int:
        return self._walk(tokens)[1]

    def slots(self, tokens: np.ndarray) -> np.ndarray:
        path, matched, _ = self._walk(tokens)
        return np.concatenate([node.slots for node in path])[:matched]

    def insert(self, tokens: np.ndarray, slots: np.ndarray) -> int:
        path, matched, unmatched = self._walk(tokens)
        node = path[-1]
        if unmatched:
            tail = _Node(
                node.tokens[-unmatched:], node.slots[-unmatched:], node.children, node.ends
            )
            node.tokens, node.slots = node.tokens[:-unmatched], node.slots[:-unmatched]
            node.children, node.ends = {int(tail.tokens[0]): tail}, 0
        if matched < len(tokens):
            leaf = _Node(tokens[matched:].copy(), slots[matched:].copy())
            node.children[int(leaf.tokens[0])] = leaf
            node, self._size = leaf, self._size + len(leaf.tokens)
        node.ends += 1
        return matched

    def remove(self, tokens: np.ndarray) -> np.ndarray | None:
        path, matched, unmatched = self._walk(tokens)
        if matched < len(tokens) or unmatched or not path[-1].ends:
            return None
        path[-1].ends -= 1
        freed = []
        while len(path) > 1 and not path[-1].ends and not path[-1].children:
            node = path.pop()
            del path[-1].children[int(node.tokens[0])]
            self._size -= len(node.tokens)
            freed.append(node.slots)
        return np.concatenate([_NOTHING, *reversed(freed)])

    def _walk(self, tokens: np.ndarray) -> tuple[list[_Node], int, int]:
        """The nodes that `tokens` enters, the tokens matched, and the last node's unmatched."""
        path, matched, unmatched = [self._root], 0, 0
        while not unmatched and matched < len(tokens):
            node = path[-1].children.get(int(tokens[matched]))
            if node is None:
                break
            ahead = tokens[matched : matched + len(node.tokens)]
            same = ahead == node.tokens[: len(ahead)]
            shared = len(same) if same.all() else int(same.argmin())
            path.append(node)
            matched, unmatched = matched + shared, len(node.tokens) - shared
        return path, matched, unmatched


_NOTHING = np.zeros(0, np.int64)
