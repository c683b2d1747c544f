"""What all replays have in common."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec
from rlkit.common.errors import ConfigError, SpaceError, StorageError
from rlkit.common.module import Context
from rlkit.xploit.storage import HotColdReplay, PrioritizedReplay, UniformReplay
from tests.sanitized.marks import measures_memory
from tests.xploit.storage.replays import (
    CHOICE,
    NUMBER,
    counting,
    every_kind,
    everything,
    held,
    make,
    per_row,
    rows,
    unbuilt,
)

pytestmark = pytest.mark.usefixtures("backend")


def step(**changes):
    """The arguments of `add` for two envs."""
    return {
        "obs": np.array([[0], [10]], np.float32),
        "action": np.array([0, 1]),
        "reward": np.array([1.0, 2.0]),
        "next_obs": np.array([[1], [11]], np.float32),
        "terminated": np.zeros(2, bool),
        "truncated": np.zeros(2, bool),
    } | changes


def resident_bytes():
    return psutil.Process().memory_info().rss


@every_kind
@pytest.mark.parametrize("earlier", [0, 5], ids=["fresh", "wrapped"])
@pytest.mark.parametrize(("end", "discount"), [("truncated", 0.25), ("terminated", 0)])
def test_n_step_stops_at_an_episodes_end_and_at_the_write_head(kind, earlier, end, discount):
    replay = make(kind, 3, n_step=3, gamma=0.5)
    replay.store(counting(-earlier - 1, -1))
    replay.store(rows([0, 1, 2], [1, 2, 3], reward=[1, 2, 100], **{end: [False, True, False]}))
    batch, at = replay.sample(100), earlier
    assert per_row(batch, batch.reward) == {at: 1 + 0.5 * 2, at + 1: 2, at + 2: 100}
    assert per_row(batch, batch.discount) == {at: discount, at + 1: 2 * discount, at + 2: 0.5}
    assert per_row(batch, batch.next_obs) == {at: 2, at + 1: 2, at + 2: 3}


@every_kind
def test_a_final_observation_is_not_replaced_by_the_next_episodes_first(kind):
    replay = make(kind, 4, spaces.Box(0, 255, (300,), np.uint8))
    for obs in (0, 1, 100, 101):
        replay.add([[obs] * 300], [0], [1], [[obs + 1] * 300], [False], [obs % 100 == 1])
    batch = replay.sample(100)
    assert per_row(batch, batch.next_obs[:, 0]) == {0: 1, 1: 2, 2: 101, 3: 102}


@measures_memory
def test_ten_thousand_stacks_take_one_frame_each():
    replay = make("prioritized", 10**6, spaces.Box(0, 255, (4, 84, 84), np.uint8), frame_stack=4)
    frames = np.random.default_rng(0).integers(256, size=(10_004, 84, 84), dtype=np.uint8)
    before = resident_bytes()
    for t in range(10_000):
        replay.store(rows(frames[None, t : t + 4], frames[None, t + 1 : t + 5]))
    assert resident_bytes() - before < 1.15 * frames.nbytes  # both stacks whole would be 8 times
    assert replay.state_dict()["ring"]["pools"][0].nbytes == frames.nbytes
    batch = replay.sample(4)
    assert_array_equal(batch.next_obs, [frames[t + 1 : t + 5] for t in batch.index])


@measures_memory
def test_overwritten_frames_are_freed():
    replay = make("uniform", 10, spaces.Box(0, 255, (2, 50_000), np.uint8), frame_stack=2)
    before = resident_bytes()
    for t in range(500):  # 100 MB in all
        obs = np.broadcast_to(np.arange(4 * t, 4 * t + 4).reshape(2, 1, 2, 1), (2, 1, 2, 50_000))
        replay.store(rows(*obs.astype(np.uint8)))
    assert resident_bytes() - before < 20e6


@pytest.mark.parametrize("cls", [UniformReplay, PrioritizedReplay, HotColdReplay])
@measures_memory
def test_capacity_costs_no_memory_until_it_is_filled(cls):
    before = resident_bytes()
    replay = cls(20_000_000).build(NUMBER, CHOICE)
    replay.store(counting(0, 10))
    assert len(replay.sample(5)) == 5
    assert resident_bytes() - before < 40e6  # the links alone would take 400 MB


def test_uniform_replay_draws_evenly_from_the_newest_rows():
    replay = make("uniform", 50)
    replay.store(counting(0, 70))
    batch = replay.sample(20_000)
    assert chisquare(np.bincount(batch.index - 20, minlength=50)).pvalue > 0.001
    assert_array_equal(batch.weight, np.ones(20_000, np.float32), strict=True)


def test_uniform_replay_refuses_priorities():
    with pytest.raises(ConfigError, match="Use PrioritizedReplay"):
        make("uniform", 4).update([0], [1.0])


@every_kind
def test_add_copies_nested_values_and_gives_them_back_as_they_were(kind):
    image = spaces.Box(0, 255, (3, 16, 16), np.uint8)
    space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3, start=-1), NUMBER]), b=image)
    replay = make(kind, 5, space, spaces.MultiBinary([2, 3]), num_envs=2)
    obs = {"a": ([-1, 1], torch.tensor([[0.5], [1.5]])), "b": np.full((2, 3, 16, 16), 7, np.uint8)}
    for _ in range(3):
        replay.add(**step(obs=obs, next_obs=obs, action=np.ones((2, 2, 3))))
    obs["b"][:] = 0
    batch = replay.sample(8)
    env = batch.index.numpy() % 2
    assert len(replay) == 5
    assert isinstance(batch.obs["a"], tuple)
    assert_array_equal(batch.obs["a"][0].numpy(), 2 * env - 1, strict=True)
    assert_array_equal(batch.obs["a"][1][:, 0], env + 0.5)
    assert_array_equal(batch.next_obs["b"].numpy(), np.full((8, 3, 16, 16), 7, "u1"), strict=True)
    assert_array_equal(batch.action.numpy(), np.ones((8, 2, 3), np.int8), strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": np.array([[0], [np.nan]], np.float32)}, r"^obs holds nan.*env 1"),
        ({"next_obs": np.array([[1e300], [0]])}, r"^next_obs holds inf.*env 0"),
        ({"reward": np.array([0, np.nan])}, r"^reward holds nan.*env 1"),
        ({"reward": 1.0}, "reward must be 2 ×"),
        ({"obs": np.zeros((3, 1), np.float32)}, r"obs must be 2 × \(1,\)"),
        ({"obs": None}, "obs must be an array"),
        ({"action": np.array([0, 2])}, "action holds 2, which is outside"),
        ({"action": np.array([0, 0.5])}, "action holds 0.5"),
        ({"terminated": [0, 2]}, "terminated holds 2"),
        ({"mask": np.ones((2, 2))}, "Give both"),
        ({"mask": np.ones((2, 3)), "next_mask": np.ones((2, 2))}, "must hold 2 values"),
        ({"mask": np.zeros((2, 2)), "next_mask": np.ones((2, 2))}, "allows no action"),
    ],
)
def test_add_refuses_bad_values_before_storing_any(change, message):
    replay = make("prioritized", 8, num_envs=2)
    with pytest.raises(SpaceError, match=message):
        replay.add(**step(**change))
    assert len(replay) == 0


def test_add_takes_first_and_masks():
    replay = make("uniform", 8, num_envs=2, n_step=2, gamma=1)
    masks = {"mask": [[1, 0], [0, 1]], "next_mask": [[1, 1], [0, 0]]}
    replay.add(**step(terminated=[False, True]), **masks)
    replay.add(
        **step(obs=[[1], [11]], next_obs=[[2], [12]], truncated=[0, 1]),
        first=[True, False],
        **masks,
    )
    batch = replay.sample(100)
    assert per_row(batch, batch.next_obs) == {0: 1, 1: 11, 2: 2, 3: 12}
    assert_array_equal(batch.mask, np.array(masks["mask"])[batch.index % 2])
    assert everything(replay).next_mask[:2].tolist() == [[True, True], [True, True]]


@every_kind
@pytest.mark.parametrize("masks_first", [True, False])
def test_masks_are_in_all_rows_or_none(kind, masks_first):
    plain = counting(0, 2)
    masked = replace(plain, mask=np.ones((2, 2), bool), next_mask=np.ones((2, 2), bool))
    replay = make(kind, 8)
    replay.store(masked if masks_first else plain)
    with pytest.raises(StorageError, match="at every step, or at none"):
        replay.store(plain if masks_first else masked)
    assert held(replay) == [0, 1]


@every_kind
def test_an_agent_supplies_n_step_gamma_and_the_frame_stack(kind):
    space = spaces.Tuple([spaces.Box(0, 9, (4, 16), np.uint8), spaces.Box(0, 9, (5, 16), np.uint8)])
    options = {"n_step": 3, "gamma": 0.5}
    context = Context(Codec(space), ActionCodec(CHOICE), frame_stack=4, options=options)
    replay = unbuilt(kind, 8).bind(context)
    assert (replay.n_step, replay.gamma, replay.state_dict()["depths"]) == (3, 0.5, [4, 0])


def test_a_frame_stack_that_fits_no_leaf_is_refused():
    with pytest.raises(ConfigError, match=r"frame_stack=4 .* Box\(84, 84, 4\)"):
        make("uniform", 8, spaces.Box(0, 255, (84, 84, 4), np.uint8), frame_stack=4)


@every_kind
def test_building_again_empties_it(kind):
    replay = make(kind, 8)
    replay.store(counting(0, 8))
    assert len(replay.build(NUMBER, CHOICE)) == 0
    assert list(replay.contents()) == []
    assert replay.metrics()["size"] == 0
    with pytest.raises(StorageError, match="is empty"):
        replay.sample(1)


@every_kind
def test_an_unbuilt_replay_says_to_build_it(kind):
    replay = unbuilt(kind, 8)
    for call in (lambda: replay.add(**step()), lambda: replay.sample(1), replay.state_dict):
        with pytest.raises(ConfigError, match="Call build"):
            call()


@pytest.mark.parametrize("size", [0, -1, 2.5, "8"])
def test_a_bad_batch_size_is_refused(size):
    with pytest.raises(ConfigError, match="batch_size"):
        make("uniform", 8).sample(size)


def test_the_backend_is_fixed_when_it_is_built(backend):
    assert (make("uniform", 8).native_pieces()["replay"] is None) == (backend == "native")


@every_kind
def test_one_thread_can_add_while_another_samples(kind):
    replay = make(kind, 60)
    replay.store(counting(0, 60))

    def add():
        for start in range(60, 2060, 20):
            replay.store(counting(start, start + 20))

    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(add)
        for _ in range(50):
            batch = replay.sample(1024)
            assert_array_equal(batch.obs[:, 0], batch.index)
        adding.result()
    assert held(replay) == list(range(2000, 2060))
