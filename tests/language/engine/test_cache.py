import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlkit.language.engine.cache import PrefixCache


def store(cache, tokens, version=0):
    entry, _ = cache.acquire(version, np.array(tokens))
    cache.written[entry.slots] = True
    return entry


def test_the_stalest_sequence_goes_first_and_leaves_a_shared_prefix(backend):
    cache = PrefixCache(6)
    for tokens in ([1, 2, 3, 4], [1, 2, 5, 6]):
        cache.release(store(cache, tokens))
    assert cache.find(0, np.array([1, 2, 3, 4])) is not None
    store(cache, [7, 8])
    assert [cache.match(0, np.array(t)) for t in ([1, 2, 3, 4], [1, 2, 5, 6])] == [4, 2]
    assert cache.evictions == 2


def test_a_request_that_must_wait_evicts_nothing():
    cache = PrefixCache(6)
    store(cache, [1, 2, 3])
    cache.release(store(cache, [4, 5]))
    assert cache.acquire(0, np.array([6, 7]), spare=2) is None
    assert (cache.evictions, cache.used, cache.references) == (0, 5, 1)


def test_only_the_written_part_outlasts_its_last_reference():
    cache, tokens = PrefixCache(8), np.arange(5)
    (entry, _), _ = cache.acquire(0, tokens), cache.acquire(0, tokens)
    cache.written[entry.slots[:2]] = True
    cache.release(entry)
    assert (cache.used, cache.find(0, tokens)) == (5, None)
    cache.release(entry)
    assert cache.used == cache.match(0, tokens) == 2


SEQUENCES = st.lists(st.integers(0, 2), min_size=1, max_size=6)
STEPS = st.tuples(st.integers(0, 1), SEQUENCES, st.integers(0, 3), st.integers(0, 6), st.booleans())


@given(st.lists(STEPS, max_size=40))
def test_a_written_slot_holds_its_own_prefix_and_no_slot_is_lost(steps):
    cache, contents, held = PrefixCache(14), {}, []

    def finish():
        entry, spare, extends = held.pop(0)
        if extends:
            for n, slot in enumerate(spare, 1):
                contents[slot] = (entry.version, *entry.tokens, *[1] * n)
            cache.written[spare] = True
            cache.extend(entry, np.ones(len(spare), np.int64), spare)
        else:
            cache.free(spare)
        cache.release(entry)

    for version, tokens, spare, writes, extends in steps:
        while (found := cache.acquire(version, np.array(tokens), spare)) is None:
            finish()
        held.append((*found, extends))
        for n, slot in enumerate(found[0].slots[:writes], 1):
            if not cache.written[slot]:
                contents[slot], cache.written[slot] = (version, *tokens[:n]), True
        for entry, _, _ in held:
            for n, slot in enumerate(entry.slots, 1):
                prefix = (entry.version, *entry.tokens[:n])
                assert not cache.written[slot] or contents[slot] == prefix
        assert cache.used <= cache.capacity
    while held:
        finish()
    cache.drop(0), cache.drop(1)
    assert cache.used == cache.references == 0
