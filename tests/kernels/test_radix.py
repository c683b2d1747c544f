"""The radix tree, held to a dictionary of every stored prefix."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit import RlkitError
from rlkit.kernels import RadixTree, prefix_match

pytestmark = pytest.mark.usefixtures("backend")
sequences = st.lists(st.integers(0, 2), max_size=7).map(tuple)


def prefixes(tokens):
    return [tokens[: end + 1] for end in range(len(tokens))]


@given(st.lists(st.tuples(sequences, sequences, st.none() | st.integers(0, 99)), max_size=40))
def test_the_tree_agrees_with_a_table_of_prefixes_through_inserts_and_removals(steps):
    tree, held, slot_of, fresh = RadixTree(), [], {}, itertools.count()
    for tokens, query, victim in steps:
        slots = [next(fresh) for _ in tokens]
        assert tree.insert(tokens, slots) == sum(p in slot_of for p in prefixes(tokens))
        held.append(tokens)
        slot_of = dict(zip(prefixes(tokens), slots, strict=True)) | slot_of
        if victim is not None:
            gone = held.pop(victim % len(held))
            needed = {prefix for other in held for prefix in prefixes(other)}
            freed = [slot_of.pop(prefix) for prefix in prefixes(gone) if prefix not in needed]
            assert tree.remove(gone).tolist() == freed
        expected = [slot_of[prefix] for prefix in prefixes(query) if prefix in slot_of]
        assert tree.slots(query).tolist() == expected
        assert prefix_match(query, tree) == prefix_match(query, held) == len(expected)
        assert len(tree) == len(slot_of)


def test_a_match_may_end_inside_a_stored_sequence():
    cached = [[1, 2, 3, 4], [1, 5]]
    queries = [1, 2, 9, 4], [1, 2], [1, 2, 3, 4, 5], [2, 3], []
    assert [prefix_match(query, cached) for query in queries] == [2, 2, 4, 0, 0]
    assert prefix_match([1], []) == 0


def test_tokens_that_share_a_hash_or_their_low_bits_do_not_match():
    assert hash(-1) == hash(-2)
    assert prefix_match([-1], [[-2]]) == prefix_match([7 + 2**32], [[7]]) == 0


def test_the_tree_keeps_its_own_copy_and_slots_default_to_positions():
    tokens = np.array([5, 6, 7])
    tree = RadixTree([tokens])
    tokens[:] = 0
    tree.slots([5, 6, 7])[:] = 9
    assert tree.slots(np.array([5, 0, 6, 0, 7], np.int32)[::2]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("tokens", [[], [1], [1, 2], [1, 2, 3, 4], [9]])
def test_only_an_inserted_sequence_can_be_removed(tokens):
    tree = RadixTree([[1, 2, 3], [1, 2, 4]])
    with pytest.raises(RlkitError, match="not in the tree"):
        tree.remove(tokens)
    assert len(tree) == 4


def test_a_tree_may_be_deeper_than_the_call_stack():
    tokens = np.arange(2000)
    tree = RadixTree(tokens[:end] for end in range(len(tokens), 0, -1))
    assert tree.match(tokens) == len(tree) == len(tokens)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prefix_match([1, 2], [1, 2]), "sequence of integers"),
        (lambda: prefix_match([1], None), "RadixTree or a list"),
        (lambda: prefix_match("text", []), "array of numbers"),
        (lambda: prefix_match([0.5], []), "whole number"),
        (lambda: RadixTree().insert([1, 2], [0]), "2 tokens need as many slots"),
    ],
)
def test_what_is_not_tokens_is_refused(call, message):
    with pytest.raises(RlkitError, match=message):
        call()
