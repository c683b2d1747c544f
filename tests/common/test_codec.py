import json

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, space_from_json, space_to_json
from rlkit.common.errors import SpaceError
from rlkit.common.network import Tensors

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
starts = st.integers(-3, 3)
leaves = st.one_of(
    st.builds(
        lambda shape, low, span, dtype: spaces.Box(low, low + span, shape, dtype),
        shapes,
        st.integers(0, 9),
        st.integers(0, 9),
        st.sampled_from([np.float32, np.float64, np.uint8, np.int32]),
    ),
    st.builds(lambda shape: spaces.Box(-np.inf, np.inf, shape), shapes),
    st.builds(lambda shape: spaces.Box(0.1, 0.7, shape, np.float64), shapes),
    st.builds(spaces.Discrete, st.integers(1, 5), start=starts),
    st.builds(
        lambda shape, n, start: spaces.MultiDiscrete(
            np.full(shape, n), start=np.full(shape, start)
        ),
        shapes.filter(len),
        st.integers(1, 4),
        starts,
    ),
    st.builds(spaces.MultiBinary, shapes.filter(len)),
)
any_space = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple),
        st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(
            lambda parts: spaces.Dict(list(parts.items()))
        ),
    ),
    max_leaves=5,
)


@given(any_space)
def test_values_come_back_from_leaves_unchanged(space):
    space.seed(0)
    codec, values = Codec(space), [space.sample() for _ in range(3)]
    stacked = codec.stack(values)
    for index, value in enumerate(values):
        np.testing.assert_equal(codec.row(stacked, index), value)


@given(any_space)
def test_a_space_survives_strict_json_with_its_key_order(space):
    again = space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False)))
    assert Codec(again).same_layout(Codec(space))
    for ours, theirs in zip(Codec(again).leaves, Codec(space).leaves, strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_array_equal([ours.low, ours.high], [theirs.low, theirs.high])


@given(any_space, st.sampled_from([1.0, 1e6]))
def test_decoded_actions_are_inside_the_space_in_numpy_and_torch(space, reach):
    codec = ActionCodec(space)
    action = codec.uniform(np.random.default_rng(0), 4, None)
    is_box = np.concatenate([[leaf.kind == "Box"] * leaf.size for leaf in codec.leaves])
    action[:, is_box] *= reach
    decoded = codec.decode(action)
    assert all(space.contains(_as_arrays(codec, decoded, row)) for row in range(4))
    for ours, theirs in zip(
        decoded, codec.decode(torch.tensor(action), Tensors("cpu")), strict=True
    ):
        np.testing.assert_array_equal(ours, theirs.numpy(), strict=True)


def _as_arrays(codec, leaves, row):
    return codec.unflatten([np.asarray(leaf[row]) for leaf in leaves])


@given(any_space)
def test_encoding_an_action_inverts_decoding(space):
    space.seed(0)
    codec = ActionCodec(space)
    action = codec.stack([space.sample() for _ in range(3)])
    for ours, theirs in zip(codec.decode(codec.encode(action)), action, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_policy_units_span_the_bounds():
    codec = ActionCodec(spaces.Box(2, 5, (1,)))
    assert codec.decode(np.float32([[-1], [0], [1], [10]]))[0].tolist() == [[2], [3.5], [5], [5]]


def test_the_largest_float_counts_as_no_bound():
    largest = np.finfo(np.float32).max
    codec = ActionCodec(spaces.Box(-largest, largest, (1,)))
    assert codec.unbounded() == ["action"]
    assert codec.decode(np.float32([[3]]))[0].tolist() == [[3]]


def test_an_unsupported_space_is_refused_by_key():
    with pytest.raises(SpaceError, match=r"obs\.a\.1 is a Sequence space"):
        Codec(
            spaces.Dict(a=spaces.Tuple([spaces.Discrete(2), spaces.Sequence(spaces.Discrete(5))]))
        )


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"n": 0}, r"obs\.x is missing"),
        ({"n": 0, "x": [1, 2, 3]}, r"obs\.x must be 1 × \(2,\)"),
        ({"n": 3, "x": [1, 2]}, r"obs\.n holds 3, which is outside"),
        ({"n": 0.5, "x": [1, 2]}, r"obs\.n holds 0\.5"),
        ({"n": 0, "x": [1, np.nan]}, r"obs\.x holds nan"),
        ({"n": 0, "x": "ab"}, r"obs\.x must be an array"),
    ],
)
def test_a_bad_value_is_refused_by_key(value, message):
    codec = Codec(spaces.Dict(n=spaces.Discrete(3), x=spaces.Box(0, 9, (2,))))
    with pytest.raises(SpaceError, match=message):
        codec.accept(value)


def test_a_mask_may_be_flat_or_one_array_per_choice():
    codec = ActionCodec(spaces.MultiDiscrete([2, 3]))
    expected = [True, False, False, False, True]
    assert codec.mask_row([1, 0, 0, 0, 1]).tolist() == expected
    assert codec.mask_row((np.int8([1, 0]), np.int8([0, 0, 1]))).tolist() == expected
    with pytest.raises(SpaceError, match="allows no action"):
        codec.accept_mask([1, 1, 0, 0, 0], 1, batched=False)
    with pytest.raises(SpaceError, match="5 values of 0 or 1"):
        codec.mask_row([0, -np.inf, 0, 0, 0])
