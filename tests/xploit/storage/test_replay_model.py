"""Every replay, natively and on the references, against a plain list of rows."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

from rlkit.common.transitions import Transitions
from rlkit.kernels import references
from tests.xploit.storage.replays import arrays, every_kind, everything, make

OBS = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 9, (2,), np.float64)]),
    b=spaces.Dict(stack=spaces.Box(0, 255, (3, 4, 4), np.uint8)),
    large=spaces.Box(0, 9, (150,), np.int16),
)
ACTION = spaces.MultiDiscrete([2, 3])
GAMMA = 0.5


def observation(rng, stack=None):
    frames = rng.integers(256, size=(3, 4, 4), dtype=np.uint8)
    if stack is not None:
        frames[:-1] = stack[1:]
    return [rng.integers(-1, 2), rng.random(2), frames, rng.integers(9, size=150, dtype=np.int16)]


def stream(rng, masked):
    """Single rows from three envs in any order, some of which break each rule of an episode."""
    current = [observation(rng) for _ in range(3)]
    while True:
        env = rng.integers(3)
        terminated, truncated, first, jumps, unshifted = rng.random(5) < 0.1
        obs = current[env]
        if jumps:  # one leaf is enough
            leaf = rng.integers(1, 4)
            obs = [*obs[:leaf], observation(rng)[leaf], *obs[leaf + 1 :]]
        current[env] = observation(rng, None if unshifted else obs[2])
        yield Transitions(
            [np.array([leaf]) for leaf in obs],
            [rng.integers(2, size=(1, 2))],
            rng.integers(-9, 9, 1).astype(np.float32),
            [np.array([leaf]) for leaf in current[env]],
            *(np.array([value]) for value in (terminated, truncated, env, first)),
            *(rng.random((2, 1, 5)) < 0.5 if masked else ()),
        )


def n_step(log, start, n):
    """The reward, discount and last row of the transition from `log[start]`."""
    taken = [log[start]]
    for row in (row for row in log[start + 1 :] if row.env == log[start].env):
        last = taken[-1]
        same = all(map(np.array_equal, last.next_obs, row.obs))
        if len(taken) == n or last.terminated or last.truncated or row.first or not same:
            break
        taken.append(row)
    reward = sum(GAMMA**i * row.reward[0] for i, row in enumerate(taken))
    return reward, 0 if taken[-1].terminated else GAMMA ** len(taken), taken[-1]


@every_kind
@settings(max_examples=30)
@given(st.integers(2, 40), st.integers(1, 5), st.booleans(), st.booleans(), st.integers(0, 2**32))
def test_replays_give_back_what_a_list_would(kind, capacity, n, masked, stacked, seed):
    rng = np.random.default_rng(seed)
    options = {"n_step": n, "gamma": GAMMA, "frame_stack": 3 if stacked else None}
    native = make(kind, capacity, OBS, ACTION, **options)
    with references():
        reference = make(kind, capacity, OBS, ACTION, **options)
    source, log = stream(rng, masked), []

    for length in rng.integers(1, 25, 4):
        log += [next(source) for _ in range(length)]
        results, priority = [], rng.random(12)
        for replay in (native, reference):
            replay.store(Transitions.concatenate(log[-length:]))
            assert len(replay) == min(len(log), capacity)
            assert_equal(
                everything(replay).state_dict(),
                Transitions.concatenate(log[-capacity:]).state_dict(),
            )
            batch = replay.sample(12)
            results.append(arrays(batch, replay))
            if kind != "uniform":
                replay.update(batch.index, priority)
        assert_equal(*results)

        index = batch.index.tolist()
        assert min(index) >= len(log) - capacity
        rewards, discounts, lasts = zip(*(n_step(log, i, n) for i in index), strict=True)
        starts, ends = (Transitions.concatenate(rows) for rows in ([log[i] for i in index], lasts))
        expected = [*starts.obs, *starts.action, *ends.next_obs]
        for got, wanted in zip(results[0], expected, strict=False):
            assert_array_equal(got, wanted, strict=True)
        assert (batch.reward.tolist(), batch.discount.tolist()) == ([*rewards], [*discounts])
        assert_equal(results[0][13:], [starts.mask, ends.next_mask] if masked else [])

        if rng.random() < 0.4:  # each goes on from the other's checkpoint
            reference.load_state_dict(native.state_dict())
            native.load_state_dict(reference.state_dict())


@every_kind
@pytest.mark.parametrize("capacity", [20, 90])
def test_carrying_over_keeps_the_newest_rows_exactly(backend, kind, capacity):
    source = stream(np.random.default_rng(0), masked=True)
    log = Transitions.concatenate([next(source) for _ in range(80)])
    old, new = make("hot_cold", 60, OBS, ACTION, n_step=3), make(kind, capacity, OBS, ACTION)
    old.store(replace(log, extras={"log_prob": np.zeros(80)}))
    for piece in old.contents():
        new.store(piece)
    assert_equal(everything(new).state_dict(), log[-min(capacity, 60) :].state_dict())
