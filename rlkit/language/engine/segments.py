"""The runs of tokens that a pass is made of, and which of them attend as one batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlkit.language.engine.cache import leading

_FAMILY = 128  # segments that share this many tokens are batched apart from others
_MOST_KEYS = 2**13  # that one batch copies out of the pool
_PADDING = 1.25  # the most pairs of query and key in a batch, for each real one
_CHEAP = 2**12  # pairs that cost less than another batch would
_FEW_QUERIES = 32  # up to here, copying a shared prefix costs more than attending to it


@dataclass(eq=False)
class Segment:
    """New tokens that follow those in the slots `past`, which the same pass may be writing."""

    past: np.ndarray
    tokens: np.ndarray
    slots: np.ndarray | None = None  # where they are written, if anywhere
    visible: np.ndarray | None = None  # for a tree: whether token i follows from token j
    plan: Any = None  # embeddings that replace those of the first tokens

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def positions(self) -> np.ndarray:
        depths = np.arange(len(self)) if self.visible is None else self.visible.sum(1) - 1
        return len(self.past) + depths


@dataclass(frozen=True)
class Batch:
    """B segments, padded to Q queries. Their keys are `shared`, then `slots`, then their `rows`."""

    members: list[int]
    rows: np.ndarray  # (B, Q) places in the pass's one row of tokens
    shared: np.ndarray  # (S,) slots that every query sees
    slots: np.ndarray  # (B, L)
    stored: bool  # whether the segments' own keys are among `slots`, and so need no `rows`
    allowed: np.ndarray  # (B, Q, L), or (B, Q, L + Q)


def batches(segments: Sequence[Segment], window: int | None, fused: bool) -> Iterator[Batch]:
    """With `fused`, attending to a shared prefix is cheap however many queries there are."""
    starts = np.cumsum([0, *map(len, segments)])
    families = [int(s.past[_FAMILY - 1]) if len(s.past) >= _FAMILY else -1 for s in segments]
    sizes = Counter(families)
    kinds: dict[tuple[bool, int, int], list[int]] = {}
    for index in sorted(range(len(segments)), key=lambda i: len(segments[i].past)):
        segment, family = segments[index], families[index] if sizes[families[index]] > 1 else -1
        kind = (segment.slots is None, len(segment).bit_length(), family)
        kinds.setdefault(kind, []).append(index)
    for indices in kinds.values():
        alike = [segments[index] for index in indices]
        cheap = fused or max(map(len, alike)) <= _FEW_QUERIES
        shares = window is None and len(alike) > 1 and cheap
        shared = _common_prefix(alike) if shares else 0
        for part in _similar(alike, shared):
            yield _padded(indices[part], alike[part], starts, shared, window)


def _common_prefix(segments: list[Segment]) -> int:
    shortest = segments[0].past
    length = min(leading(s.past[: len(shortest)] == shortest) for s in segments[1:])
    return length if length >= _FAMILY else 0


def _similar(segments: list[Segment], shared: int) -> Iterator[slice]:
    """Cuts segments, sorted by their past, wherever padding would cost too much."""
    start = pairs = queries = 0
    for index, segment in enumerate(segments):
        own = len(segment) * (len(segment.past) + len(segment))
        pairs, queries = pairs + own, max(queries, len(segment))
        count, keys = index + 1 - start, len(segment.past) + queries
        wasteful = count * queries * keys > _PADDING * pairs + _CHEAP
        if count > 1 and (wasteful or count * (keys - shared) > _MOST_KEYS):
            yield slice(start, index)
            start, pairs, queries = index, own, len(segment)
    yield slice(start, None)


def _padded(
    members: list[int], segments: list[Segment], starts: np.ndarray, shared: int, window: int | None
) -> Batch:
    """Padding repeats real queries and keys, since an unwritten slot may hold a NaN."""
    stored = segments[0].slots is not None
    keys = [
        s.past[shared:] if s.slots is None else np.concatenate([s.past[shared:], s.slots])
        for s in segments
    ]
    count, queries, length = len(segments), max(map(len, segments)), max(map(len, keys))
    rows = np.empty((count, queries), np.int64)
    slots = np.full((count, length), max(keys, key=len)[0] if length else 0)
    allowed = np.zeros((count, queries, length + (0 if stored else queries)), bool)
    for b, (segment, own) in enumerate(zip(segments, keys, strict=True)):
        real = np.minimum(np.arange(queries), len(segment) - 1)
        rows[b], slots[b, : len(own)] = starts[members[b]] + real, own
        positions = segment.positions
        now, then = positions[real, None], shared + np.arange(len(own))
        allowed[b, :, : len(own)] = then <= now
        if window is not None:
            allowed[b, :, : len(own)] &= then > now - window
        if segment.visible is not None:
            near = True if window is None else positions > now - window
            allowed[b, :, length : length + len(segment)] = segment.visible[real] & near
    return Batch(members, rows, segments[0].past[:shared], slots, stored, allowed)
