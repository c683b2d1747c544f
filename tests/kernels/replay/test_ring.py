"""The ring, in C++ and on its reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

from rlkit.common.errors import StorageError
from rlkit.kernels import kernels_available
from rlkit.kernels.replay import (
    SAVED_LINK,
    Column,
    Layout,
    ReplayKernels,
    Ring,
    load_ring,
    save_ring,
)

needs_native = pytest.mark.skipif(not kernels_available(), reason="the kernels are off")
U1, F4 = np.dtype(np.uint8), np.dtype(np.float32)
STACK = Layout((Column(U1, (3, 5), depth=3),))
VECTOR = Layout((Column(F4, (2,)),), (Column(np.dtype(np.int64), ()),))

leaves = st.builds(
    lambda dtype, length, pooling: Column(np.dtype(dtype), (length, 2), (0, 1, length)[pooling]),
    st.sampled_from(["u1", "i2", "f4", "f8", "bool"]),
    st.integers(1, 3),
    st.integers(0, 2),
)
plain = st.lists(leaves.map(lambda column: column._replace(depth=0)), max_size=2).map(tuple)
layouts = st.builds(Layout, st.lists(leaves, min_size=1, max_size=2).map(tuple), plain, plain)


def add(ring, columns, env=0):
    rows = len(columns[0])
    no = np.zeros(rows, bool)
    ring.add(columns, np.ones(rows, np.float32), no, no, np.full(rows, env), no)


def stacks(start, stop):
    """The stacks and next stacks of an episode in which frame t is filled with t."""
    frames = np.arange(start, stop)[:, None, None] + np.arange(3)[:, None] + np.zeros(5, int)
    return [frames.astype(np.uint8), (frames + 1).astype(np.uint8)]


@needs_native
@settings(max_examples=60)
@given(layouts, st.integers(1, 12), st.integers(0, 12), st.integers(1, 5), st.integers(0, 2**32))
def test_native_ring_matches_the_reference(layout, resident, more, n_step, seed):
    rng, capacity, since = np.random.default_rng(seed), resident + more, 0
    rings = [ReplayKernels().ring(layout, capacity, resident), Ring(layout, capacity, resident)]
    for rows in rng.integers(1, 12, 5):
        # Mostly zeros, so that frames and whole observations often match by chance.
        columns = [(rng.random((rows, *c.shape)) < 0.1).astype(c.dtype) for c in layout.columns]
        terminated, truncated, first = rng.random((3, rows)) < 0.1
        rest = rng.normal(size=rows), terminated, truncated, rng.integers(3, size=rows), first
        trim = rng.random() < 0.3
        fractions, results = np.append(rng.random(8), [0, 1]), []
        for ring in rings:
            ring.add(columns, *rest)
            if trim:
                ring.trim(ring.added - 3, ring.added - 1)
                since = ring.added - 1
            since = max(since, ring.added - resident)
            drawn = ring.draw(fractions)
            links = ring.links(drawn).tolist()
            read = ring.gather(drawn, n_step, 0.9), ring.gather(drawn, 1, 0.9, 1)
            results.append([read, ring.walk(drawn, 2, n_step), links, save_ring(ring, since)])
        assert_equal(*results)
        if rng.random() < 0.3:  # each goes on from the other's state
            earlier = rings[0].links(np.arange(rings[0].added - len(rings[0]), since))
            pieces = [(earlier[list(SAVED_LINK.names)], [])]
            rings = [
                ReplayKernels().ring(layout, capacity, resident),
                Ring(layout, capacity, resident),
            ]
            for ring, result in zip(rings, reversed(results), strict=True):
                load_ring(ring, result[-1], layout, pieces)


def test_a_wrapped_ring_holds_each_frame_once(backend):
    ring = ReplayKernels().ring(STACK, 10, 10)
    add(ring, stacks(0, 50))
    records, [frames] = ring.pack(np.arange(40, 50))
    assert frames[:, 0].tolist() == list(range(40, 53))  # ten rows, and a stack of three
    assert_equal(STACK.unpack(records, [frames]), stacks(40, 50))


def test_the_padding_of_a_first_stack_is_one_frame(backend):
    ring = ReplayKernels().ring(STACK, 4, 4)
    add(ring, [np.full((1, 3, 5), 7), np.repeat([[[7], [7], [8]]], 5, axis=2)])
    assert ring.pack([0])[1][0][:, 0].tolist() == [7, 8]


def test_links_lead_both_ways_and_stop_at_the_oldest_row(backend):
    ring = ReplayKernels().ring(STACK, 4, 4)
    for t in range(3):
        for env in range(2):
            add(ring, stacks(t, t + 1), env)
    links = ring.links(np.arange(2, 6))
    assert links["previous"].tolist() == [0, 0, 2, 2]
    assert links["next"].tolist() == [2, 2, 0, 0]


def test_read_only_strided_and_int32_arrays_give_the_right_rows(backend):
    ring = ReplayKernels().ring(VECTOR, 8, 8)
    wide = np.arange(20, dtype=np.float32).reshape(5, 4)
    wide.flags.writeable = False
    add(ring, [wide[:, ::2], np.arange(5, dtype=np.int32), wide[::-1, 1::2].astype(">f4")])
    (obs, action, next_obs), *_ = ring.gather(np.arange(5, dtype=np.int32)[::2], 1, 1.0)
    assert_array_equal(obs, wide[::2, ::2])
    assert_array_equal(action, [0, 2, 4])
    assert_array_equal(next_obs, wide[::-2, 1::2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ring: add(ring, stacks(0, 2)[:1]), "2 columns"),
        (lambda ring: add(ring, [stacks(0, 2)[0], stacks(0, 3)[0]]), r"\(2, 3, 5\)"),
        (lambda ring: add(ring, stacks(0, 1), env=-1), "not -1"),
        (lambda ring: add(ring, stacks(0, 1), env=2**40), "numbered"),
        (lambda ring: ring.gather([6], 1, 1.0), "no row 6"),
        (lambda ring: ring.gather([1], 1, 1.0), "no row 1"),
        (lambda ring: ring.gather([[3]], 1, 1.0), "one axis"),
        (lambda ring: ring.links([-1]), "no row -1"),
        (lambda ring: ring.pack([3]), "no row 3"),
        (lambda ring: ring.walk([1], 0, 0), "no row 1"),
        (lambda ring: ring.walk([3], -1, 0), "negative"),
        (lambda ring: ring.trim(5, 4), "cannot be trimmed"),
        (lambda ring: ring.trim(5, 7), "cannot be trimmed"),
        (lambda ring: ring.draw([np.nan]), "from 0 to 1"),
    ],
)
def test_bad_arguments_are_refused_and_change_nothing(backend, call, message):
    ring = ReplayKernels().ring(STACK, 4, 2)
    add(ring, stacks(0, 6))
    before = save_ring(ring, 4)
    with pytest.raises(StorageError, match=message):
        call(ring)
    assert_equal(save_ring(ring, 4), before)


@needs_native
@pytest.mark.parametrize("fault", ["link", "env", "columns", "tail"])
def test_native_restore_checks_for_itself(fault):
    source, ring = (ReplayKernels().ring(STACK, 4, 4) for _ in range(2))
    add(source, stacks(0, 4))
    links = source.links(np.arange(4))
    links["previous"][0], links["env"][0] = fault == "link", -(fault == "env")
    calls = {"tail": lambda: ring.restore_tails(*source.tails())}
    with pytest.raises(StorageError):
        calls.get(fault, lambda: ring.restore(links, stacks(0, 3 if fault == "columns" else 4)))()
    assert len(ring) == 0


@needs_native
def test_threads_that_share_a_native_ring_never_tear_a_row():
    layout = Layout((Column(U1, (2, 4096), depth=2),))  # large enough to release the GIL
    ring = ReplayKernels().ring(layout, 10_000, 64)

    def work(env):
        values = np.broadcast_to(np.arange(16 * env, 16 * env + 16)[:, None, None], (16, 2, 4096))
        columns = [values.astype(np.uint8), 2 * values.astype(np.uint8)]
        for _ in range(100):
            add(ring, columns, env)
            (obs, next_obs), *_ = ring.gather(ring.added - 1 - np.arange(16), 1, 1.0)
            assert (obs == obs[:, :1, :1]).all()
            assert (next_obs == 2 * obs).all()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert ring.added == 3 * 100 * 16
