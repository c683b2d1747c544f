"""Which slot of the pool holds which token. It knows no tensors."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np

from rlkit.kernels import RadixTree


@dataclass(eq=False)
class Entry:
    """A sequence in the cache. It shares the slots of any prefix that another has too."""

    version: int  # of the weights
    tokens: np.ndarray
    slots: np.ndarray
    references: int = 0
    complete: bool = False  # known to be written to its end


class PrefixCache:
    """A radix tree for each version of the weights, over `capacity` slots.

    A sequence gets its slots before they are written, so requests that arrive together share them.
    A slot is read only once `written` says so, which a failed pass never gets to do.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self.evictions, self.peak = capacity, 0, 0
        self.clear()

    def clear(self) -> None:
        self.written = np.zeros(self.capacity, bool)
        self._served = np.zeros(self.capacity, bool)
        self._trees: dict[int, RadixTree] = defaultdict(RadixTree)
        self._entries: OrderedDict[tuple[int, bytes], Entry] = OrderedDict()  # stalest first
        self._held: set[Entry] = set()  # those with references
        self._freed: list[int] = []
        self._touched = 0  # freed slots go first, so the pool's pages beyond these stay unmapped

    @property
    def used(self) -> int:
        return self._touched - len(self._freed)

    @property
    def references(self) -> int:
        return sum(entry.references for entry in self._held)

    def find(self, version: int, tokens: np.ndarray) -> np.ndarray | None:
        """The slots of a sequence that was stored whole, without a walk of the tree."""
        entry = self._entries.get(key := (version, tokens.tobytes()))
        if entry is None or not entry.complete:
            return None
        self._entries.move_to_end(key)
        return entry.slots

    def serve(self, slots: np.ndarray) -> int:
        """How many of these count as reused: not those that only a learner has read so far."""
        reused = leading(self._served[slots])
        self._served[slots] = True
        return reused

    def match(self, version: int, tokens: np.ndarray) -> int:
        return self._trees[version].match(tokens)

    def acquire(
        self, version: int, tokens: np.ndarray, spare: int = 0
    ) -> tuple[Entry, np.ndarray] | None:
        """A reference to `tokens`, and `spare` slots for the caller. None if there is no room."""
        known = self._trees[version].slots(tokens)
        missing = len(tokens) - len(known)
        if missing + spare > self.capacity - self.used:
            prefix = self._reference(version, tokens[: len(known)], known)
            try:
                if not self._evict(missing + spare):
                    return None
                return self.acquire(version, tokens, spare)
            finally:
                self.release(prefix)
        fresh = self._allocate(missing + spare)
        slots = np.concatenate([known, fresh[:missing]])
        return self._reference(version, tokens, slots), fresh[missing:]

    def extend(self, entry: Entry, tokens: np.ndarray, slots: np.ndarray) -> None:
        """Takes over spare slots, in which the caller wrote the tokens that follow `entry`."""
        tokens, slots = np.concatenate([entry.tokens, tokens]), np.concatenate([entry.slots, slots])
        known = self._trees[entry.version].slots(tokens)
        merged = np.concatenate([known, slots[len(known) :]])
        self.release(self._reference(entry.version, tokens, merged))
        self.free(slots[slots != merged])

    def release(self, entry: Entry) -> None:
        """Gives up a reference. With the last one goes whatever was never written."""
        entry.references -= 1
        if not entry.references:
            self._held.remove(entry)
        self._entries.move_to_end((entry.version, entry.tokens.tobytes()))
        written = leading(self.written[entry.slots])
        entry.complete = written == len(entry.slots) > 0
        if not entry.complete and not entry.references:
            if written:
                kept = self._reference(entry.version, entry.tokens[:written], entry.slots[:written])
                self.release(kept)
            self._remove(entry)

    def free(self, slots: np.ndarray) -> None:
        self._freed += slots[::-1].tolist()

    def drop(self, version: int) -> None:
        """Forgets a version of the weights. Its references must have been released."""
        for entry in [entry for entry in self._entries.values() if entry.version == version]:
            self._remove(entry)
        self._trees.pop(version, None)

    def _reference(self, version: int, tokens: np.ndarray, slots: np.ndarray) -> Entry:
        if (key := (version, tokens.tobytes())) not in self._entries:
            self._trees[version].insert(tokens, slots)
            self._entries[key] = Entry(version, np.frombuffer(key[1], np.int64), slots)
        entry = self._entries[key]
        self._held.add(entry)
        entry.references += 1
        return entry

    def _evict(self, needed: int) -> bool:
        """Frees `needed` slots, stalest first, or nothing if references hold too many."""
        held = np.zeros(self._touched, bool)
        for entry in self._held:
            held[entry.slots] = True
        stored = sum(map(len, self._trees.values()))
        if self.capacity - self.used + stored - np.count_nonzero(held) < needed:
            return False
        while self.capacity - self.used < needed:
            idle = next((e for e in self._entries.values() if not e.references), None)
            if idle is None:
                return False
            self.evictions += self._remove(idle)
        return True

    def _remove(self, entry: Entry) -> int:
        del self._entries[entry.version, entry.tokens.tobytes()]
        self.free(slots := self._trees[entry.version].remove(entry.tokens))
        return len(slots)

    def _allocate(self, count: int) -> np.ndarray:
        reused = [self._freed.pop() for _ in range(min(count, len(self._freed)))]
        start, self._touched = self._touched, self._touched + count - len(reused)
        slots = np.concatenate([np.array(reused, np.int64), np.arange(start, self._touched)])
        self.written[slots] = self._served[slots] = False
        self.peak = max(self.peak, self.used)
        return slots


def leading(flags: np.ndarray) -> int:
    """How many are true before the first that is not."""
    return len(flags) if flags.all() else int(flags.argmin())
