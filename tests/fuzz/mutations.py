"""Random changes to a Forgery. Each returns a line that says what it did."""

import copy
from functools import reduce

import numpy as np

from tests.fuzz.forgery import DTYPES, places

OUTSIDE = "outside"  # a folder beside the checkpoint, which nothing may touch
PLANTED = "planted_by_a_checkpoint"  # a module that nothing may import
NUMBERS = [0, -1, 1, 2, 3, 7, 255, 5_000, 2**16, 10**5, 10**6, 10**7, 10**8, 10**9, 2**31, 2**32]
NUMBERS += [10**12, 2**63 - 1, 2**63, -(2**63), 2**64, 10**30, 10**400, 0.5, -0.5, 1e300]
TEXTS = ["", "x", "\0", "\ud800", "x" * 100_000, "inf", "cuda", "human", "RecordVideo", "TimeLimit"]
TEXTS += [f"../{OUTSIDE}", f"../{OUTSIDE}/secret", f"{PLANTED}:Thing", f"{PLANTED}:CartPole-v1"]
TEXTS += ["mlp", "hot_cold", "uniform", "latent", "rnd", "sac", "dqn", "Discrete", "MultiBinary"]
OTHERS = [None, True, False, [], {}, [[]], [None], {"dict": {}}, {"tuple": []}, {"float": "nan"}]
OTHERS += [
    {"$float": "inf"},
    {"float": "inf"},
    [10**4] * 2,
    [10**5] * 2,
    [500] * 2_000,
    [1] * 10**5,
]
OTHERS += [reduce(lambda inner, _: [inner], range(depth), []) for depth in (55, 200)]


def in_manifest(forgery, rng):
    return "manifest" + _in_tree(forgery.manifest, rng)


def in_outline(forgery, rng):
    part = rng.choice([part for part, outline in forgery.outlines.items() if outline])
    return part + _in_tree(forgery.outlines[part], rng)


def in_array(forgery, rng):
    part, name = _an_array(forgery, rng)
    array, how = forgery.arrays[part][name], rng.choice([*_ARRAYS, "poke", "poke", "fill"])
    if how in _ARRAYS:
        array = _ARRAYS[how](array, rng)
    elif array.size:
        kind = np.iinfo if array.dtype.kind in "iu" else np.finfo
        ends = [True] if array.dtype == bool else [kind(array.dtype).min, kind(array.dtype).max, 99]
        value = rng.choice([0, *ends, *([np.nan, np.inf, -1] if array.dtype.kind == "f" else [])])
        array.reshape(-1)[rng.randrange(array.size) if how == "poke" else slice(None)] = value
        how += f" {value}"
    forgery.arrays[part][name] = array
    return f"array {name}: {how}, now {array.dtype}{array.shape}"


def in_tensor_header(forgery, rng):
    part, name = _an_array(forgery, rng)
    key = rng.choice(["dtype", "shape", "data_offsets"])
    pair = [rng.choice(NUMBERS), rng.choice(NUMBERS)]
    value = rng.choice([pair, rng.choice([*DTYPES, "BF16"]), _any_value(rng)])
    forgery.claims[part, name] = {key: value}
    return f"header of {name}: {key} = {value!r:.60}"


def in_segment(forgery, rng):
    segment = rng.choice(list(forgery.segments.values()))
    frames, how = segment["frames"], rng.choice(["field", "place", "offset", "size", *["byte"] * 4])
    number = rng.choice([rng.randrange(len(frames)), len(frames) - 1])
    value = rng.choice([n for n in NUMBERS if isinstance(n, int) and 0 <= n < 2**64])
    if how == "field":
        how = rng.choice(list(segment["fields"]))
        segment["fields"][how] = value % 2**32
    elif how == "place":
        segment["places"][rng.randrange(len(segment["places"]))] = value % 2**16
    elif how == "offset":
        segment["offsets"][number] = value
    elif how == "size":
        size = rng.choice([0, len(frames[number]) - 1, len(frames[number]) + 1, 2**26])
        frames[number] = frames[number][:size].ljust(size, b"\0")
    else:
        at, data = rng.randrange(len(frames[number])), bytearray(frames[number])
        data[at : at + 4] = rng.choice([rng.randbytes(4), b"\xff" * 4, bytes(4)])[: len(data) - at]
        frames[number] = bytes(data)
    return f"segment: {how}, in frame {number}, {value}"


def mutate(forgery, rng):
    choices = [in_manifest] * 4 + [in_outline] * 4 + [in_array] * 4 + [in_tensor_header]
    return rng.choice(choices + [in_segment] * 8 * bool(forgery.segments))(forgery, rng)


_ARRAYS = {
    "retype": lambda array, rng: np.nan_to_num(array).astype(rng.choice(list(DTYPES.values()))),
    "shorten": lambda array, rng: np.atleast_1d(array)[: rng.choice([0, 1, -1])],
    "narrow": lambda array, rng: np.atleast_1d(array)[..., :-1],
    "double": lambda array, rng: np.concatenate([np.atleast_1d(array)] * 2),
    "add an axis": lambda array, rng: array[..., None],
    "hollow": lambda array, rng: np.empty((rng.choice([10**6, 10**9]), 0), array.dtype),
}


def _an_array(forgery, rng):
    part = rng.choice([part for part, arrays in forgery.arrays.items() if arrays])
    return part, rng.choice(list(forgery.arrays[part]))


def _any_value(rng):
    return copy.deepcopy(rng.choice(rng.choice([NUMBERS, TEXTS, OTHERS])))


def _in_tree(tree, rng):
    """A value is mostly replaced by one of its own type, which gets further."""
    found = list(places(tree))
    where, table, key = rng.choice(found)
    old, chance = table[key], rng.random()
    if chance < 0.1:
        del table[key]
        return f"{where} is removed"
    if chance < 0.2:
        _, other, its_key = rng.choice(found)
        new = copy.deepcopy(other[its_key])
    elif chance < 0.7 and isinstance(old, int | float | str | None):
        new = rng.choice(TEXTS if isinstance(old, str) else NUMBERS)
    else:
        new = _any_value(rng)
    table[key] = new
    return f"{where} = {new!a:.60}"
