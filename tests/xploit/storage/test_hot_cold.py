"""HotColdReplay's tiers, scores and files."""

import errno
import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy.stats import chisquare

from rlkit.common.errors import ConfigError, StorageError
from rlkit.kernels.replay import ReplayKernels
from rlkit.xploit.storage import HotColdReplay
from rlkit.xploit.storage.segment import read_segment
from rlkit.xploit.storage.surprise import Surprise
from tests.xploit.storage.replays import CHOICE, NUMBER, counting, held, rows


def filled(hot, cold, count, **options):
    replay = HotColdReplay(hot, cold, **options).build(NUMBER, CHOICE)
    replay.store(counting(0, count))
    return replay


def files(folder):
    return sorted(folder.rglob("*.cold"))


def probabilities(scores, shares, temperature, clip, floor):
    """The docstring's formula, for tiers given oldest first as (size, share)."""
    masses = np.exp(np.clip((scores - scores.mean()) / scores.std(), -clip, clip) / temperature)
    tiers = np.split(masses, np.cumsum([size for size, _ in shares])[:-1])
    return np.concatenate(
        [
            share * ((1 - floor) * tier / tier.sum() + floor / size)
            for tier, (size, share) in zip(tiers, shares, strict=True)
        ]
    )


def test_rows_are_demoted_and_dropped_only_when_cold_is_full(backend, tmp_path):
    replay = HotColdReplay(10, 23, directory=tmp_path).build(NUMBER, CHOICE)
    for count in range(1, 100):
        replay.store(counting(count - 1, count))
        metrics = replay.metrics()
        assert (metrics["hot_size"], metrics["cold_size"]) == (
            min(count, 10),
            np.clip(count - 10, 0, 23),
        )
        assert held(replay) == list(range(count))[-33:]
        assert metrics["cold_bytes"] == sum(path.stat().st_size for path in files(tmp_path))
        assert len(files(tmp_path)) <= 6  # 23 rows touch at most six segments of five


@pytest.mark.parametrize(("temperature", "clip", "floor"), [(1, 2, 0.5), (2, 1, 0), (0.5, 3, 0.2)])
def test_draws_and_weights_follow_the_whole_probability(backend, temperature, clip, floor):
    scores = np.random.default_rng(0).exponential(30, 100)
    replay = filled(40, 60, 100, temperature=temperature, clip=clip, floor=floor, beta=1)
    replay.update(np.arange(100), scores)
    p = probabilities(scores, [(60, 0.3), (40, 0.7)], temperature, clip, floor)
    batch = replay.sample(40_000)
    assert chisquare(np.bincount(batch.index), 40_000 * p).pvalue > 0.001
    assert_allclose(batch.weight, p.min() / p[batch.index], rtol=1e-6)
    assert replay.metrics()["effective_sample_size"] == pytest.approx(1 / (p**2).sum())
    # At β = 1 the weights undo the bias, which would put the plain mean near 63.
    assert np.average(batch.obs[:, 0], weights=batch.weight) == pytest.approx(49.5, abs=1)


def test_a_row_keeps_its_score_when_it_is_demoted(backend):
    replay = filled(4, 4, 4, floor=0, beta=1, hot_fraction=0)
    replay.update(np.arange(4), [-5, -5, 5, 5])  # z = ∓1
    replay.store(counting(4, 8))
    batch = replay.sample(200)
    assert_allclose(batch.weight, np.where(batch.index < 2, 1, np.exp(-2)), rtol=1e-6)


@pytest.mark.parametrize(
    ("hot_fraction", "cold_rows", "share"), [(0.7, 5, 5 / 100), (0.25, 100, 0.75), (1, 100, 0)]
)
def test_the_cold_share_is_the_rest_but_no_more_than_its_size_earns(hot_fraction, cold_rows, share):
    batch = filled(100, 100, 100 + cold_rows, hot_fraction=hot_fraction).sample(10_000)
    error = (share * (1 - share) / 10_000) ** 0.5
    assert (batch.index < cold_rows).double().mean().item() == pytest.approx(share, abs=4 * error)


def test_n_step_runs_within_and_across_tiers(backend):
    batch = filled(2, 50, 30, n_step=4, gamma=1, hot_fraction=0.2).sample(1000)
    starts = batch.index.tolist()
    assert set(starts) == set(range(30))
    assert batch.reward.tolist() == [sum(range(t, min(t + 4, 30))) for t in starts]
    assert batch.next_obs[:, 0].tolist() == [min(t + 4, 30) for t in starts]


def masses(replay):
    tiers = replay.state_dict()["tiers"]
    return np.concatenate([tiers["cold_masses"], tiers["hot_masses"]])


def test_an_agent_scores_by_plan_surprise_and_one_step_reward(backend):
    by_agent, by_hand = filled(4, 4, 8, alpha=0.5, n_step=3), filled(4, 4, 8)
    index, _ = by_agent.draw(16)
    plans = torch.from_numpy(np.stack([index, index**2], axis=1)).float()
    by_agent.rescore(index, torch.zeros(16), lambda _: plans)
    by_hand.update(index, (plans - plans.mean(0)).square().sum(1).numpy() + 0.5 * index)
    assert_allclose(masses(by_agent), masses(by_hand), rtol=1e-6)


def test_rescoring_skips_rows_that_have_been_dropped(backend):
    replay = filled(2, 2, 8, alpha=0)
    replay.rescore(np.array([0]), np.zeros(1), lambda _: np.ones((1, 1)))
    replay.rescore(np.array([3, 4, 5, 6, 7]), np.zeros(5), lambda _: np.c_[[99, -1, 1, -3, 3]])
    assert_allclose(np.log(masses(replay)), [-1, -1, 1, 1])  # scores 1, 1, 9, 9


def test_the_mean_plan_starts_as_a_copy_moves_slowly_and_restarts_at_a_new_width(backend):
    surprise, no_reward = Surprise(ReplayKernels(), 2, 2, 1), np.zeros(2, np.float32)
    surprise.of_plans(np.array([[1.0], [3.0]]), no_reward)
    surprise.of_plans(np.array([[2.0], [22.0]]), no_reward - 3)
    scores = [1, 1, 0 + 6, 20**2 + 6]
    assert surprise.moments == pytest.approx((4, np.mean(scores), np.var(scores)))
    assert surprise.plan == pytest.approx([0.99 * 2 + 0.01 * 12])
    surprise.of_plans(np.ones((2, 3)), no_reward)
    assert surprise.plan == pytest.approx([1, 1, 1])


def test_scores_are_standardised_with_those_before_them(backend):
    scores = np.random.default_rng(0).normal(1000, 10, 30)
    surprise = Surprise(ReplayKernels(), alpha=1, clip=9, temperature=1)
    surprise.of_scores(scores[:20])
    z = np.log(surprise.of_scores(scores[20:]))
    assert_allclose(z, (scores[20:] - scores.mean()) / scores.std())


@pytest.mark.parametrize("score", [0, 0.1, 1e30])
def test_equal_scores_leave_sampling_even(score):
    replay = filled(10, 10, 7)
    replay.update(np.arange(7), np.full(7, score))
    assert_allclose(masses(replay), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda replay, _: replay.update([0, 1], [1, np.nan]), "is nan"),
        (lambda replay, _: replay.update([0, 8], [1, 2]), "no row 8"),
        (lambda replay, b: replay.rescore(b.index, b.reward, lambda _: b.obs * np.nan), "is nan"),
        (lambda replay, b: replay.rescore(b.index, b.reward, lambda _: b.obs[:1]), "vector a row"),
        (lambda replay, b: replay.rescore(b.index + 8, b.reward, lambda _: b.obs), "no row"),
    ],
)
def test_refused_scores_change_nothing(backend, call, message):
    replay = filled(4, 4, 8)
    batch, before = replay.sample(4), replay.state_dict()
    with pytest.raises(StorageError, match=message):
        call(replay, batch)
    assert_equal(replay.state_dict(), before)


def test_interleaved_stacks_are_compressed_with_their_frames_shared(backend):
    frames = np.random.default_rng(0).integers(16, size=(4, 104, 32, 32), dtype=np.uint8)
    space = spaces.Box(0, 255, (4, 32, 32), np.uint8)
    replay = HotColdReplay(200, 200, frame_stack=4).build(space, CHOICE)
    for t in range(100):
        replay.store(rows(frames[:, t : t + 4], frames[:, t + 1 : t + 5], env=np.arange(4)))
    assert replay.metrics()["cold_bytes"] < 200 * 32 * 32  # half of each byte is information
    batch = replay.sample(64)
    assert_array_equal(batch.obs, [frames[i % 4, i // 4 : i // 4 + 4] for i in batch.index])


def test_a_full_disk_loses_nothing_and_can_be_recovered_from(backend, tmp_path, monkeypatch):
    replay = filled(4, 20, 8, directory=tmp_path)
    before, names = replay.state_dict(), files(tmp_path)

    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        with pytest.raises(StorageError, match="No space left"):
            replay.store(counting(8, 10))
    assert_equal(replay.state_dict(), before)
    assert files(tmp_path) == names
    replay.store(counting(8, 10))
    assert held(replay) == list(range(10))


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[read_segment(path)[0].offsets[1] - 6] ^= 1  # the first block's, before its checksum
    path.write_bytes(data)


@pytest.mark.parametrize("harm", [Path.unlink, flip_a_byte, lambda path: os.truncate(path, 90)])
def test_a_lost_or_damaged_file_is_an_error_and_never_wrong_data(backend, tmp_path, harm):
    replay = filled(4, 20, 8, directory=tmp_path)
    harm(files(tmp_path)[0])
    with pytest.raises(StorageError, match="cannot be read"):
        held(replay)


def test_segments_are_not_kept_open(backend):
    process = psutil.Process()
    replay, before = filled(2, 400, 400), process.num_fds()
    assert held(replay) == list(range(400))
    assert process.num_fds() - before <= 0


def test_the_folder_is_made_on_first_need(tmp_path):
    replay = filled(4, 4, 4, directory=tmp_path / "new")
    assert not any(tmp_path.iterdir())
    replay.store(counting(4, 5))
    assert len(files(tmp_path / "new")) == 1
    assert replay.config["directory"] == str(tmp_path / "new")


@pytest.mark.parametrize("ending", ["close", "collect", "build"])
def test_only_its_own_files_are_removed(tmp_path, ending):
    (tmp_path / "notes.txt").touch()
    replay = filled(4, 4, 8, directory=tmp_path)
    if ending == "close":
        replay.close()
        with pytest.raises(StorageError, match="was closed"):
            held(replay)
    elif ending == "build":
        replay.build(NUMBER, CHOICE)
    else:
        del replay
        gc.collect()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_files_outlive_a_forked_child_but_not_their_process(tmp_path):
    script = """if True:
        import os, sys
        from rlkit.xploit.storage.scratch import Scratch
        scratch = Scratch(None)
        scratch.write("rows", b"data")
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(scratch.path("rows").read_text())
    """
    env = os.environ | {"TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env) == b"data\n"
    assert not list(tmp_path.glob("rlkit-cold-*"))


def test_options_that_cannot_work_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="not a folder"):
        filled(4, 4, 0, directory=tmp_path / "file" / "cold")
    with pytest.raises(ConfigError, match="must be a path"):
        HotColdReplay(directory=3)
    with pytest.raises(ConfigError, match="temperature of at least"):
        HotColdReplay(temperature=1e-4)
