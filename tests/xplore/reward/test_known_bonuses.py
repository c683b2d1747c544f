"""Each bonus and each loss against its formula, with φ(s) = s."""

import copy
import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pytest import approx  # noqa: PT013

from rlkit.xplore.reward import (
    E3B,
    GIRM,
    ICM,
    NGU,
    RE3,
    REVD,
    RIDE,
    RISE,
    RND,
    Disagreement,
    PseudoCounts,
)
from tests.xplore.reward.support import bare, make_linear, random_rows, walk

STAY = [[1.0, 0, 0, 0], [0, 1, 0, 0]]  # from φ(s) and two action flags, predicts φ(s)
STEP = [[1.0, 0, 1, 0], [0, 1, 0, 1]]  # action 0 adds to x, and action 1 to y
LOG2 = math.log(2)


def bonus(reward, rows):
    return reward.watch(rows)[0]


def line(*xs, **options):
    return walk(*[(x, 0) for x in xs], **options)


def test_icm_pays_half_the_squared_error_of_its_forward_model():
    icm = bare(ICM)
    make_linear(icm.model, STEP)
    rows = walk((0, 0), (1, 0), (4, 5), actions=[0, 1])  # it predicts (1, 0) and (1, 1)
    assert bonus(icm, rows) == approx([0, (3**2 + 4**2) / 2])


@pytest.mark.parametrize("cls", [ICM, RIDE])
def test_the_inverse_and_forward_losses_are_mixed_by_their_shares(cls, backend):
    reward = bare(cls, forward_share=0.25)
    make_linear(reward.model, STAY)
    make_linear(reward.inverse)
    forward = (3**2 + 4**2) / 2 / 2
    assert reward._loss(walk((0, 0), (3, 4))).item() == approx(0.75 * LOG2 + 0.25 * forward)


@pytest.mark.parametrize("cls", [E3B, PseudoCounts, NGU])
def test_the_inverse_model_sees_both_ends_of_a_step(cls):
    reward = bare(cls)
    make_linear(reward.inverse, [[-1.0, 0, 1, 0], [0, -1, 0, 1]])  # the logits are s′ − s
    rows = walk((1, 1), (3, 1), actions=[1])
    assert reward._loss(rows).item() == approx(math.log(1 + math.exp(2)))


@pytest.mark.parametrize(
    ("space", "action", "output", "expected"),
    [
        (spaces.Discrete(3, start=-1), [-1], np.log([2, 1, 1]), LOG2),
        (spaces.MultiDiscrete([2, 3]), [[0, 2]], np.log([1, 3, 1, 1, 2]), math.log(4) + LOG2),
        (spaces.MultiBinary(2), [[1, 0]], np.log([1, 3, 1, 3]), -math.log(3 / 4 * 1 / 4)),
        (spaces.Box(0, 10, (2,)), [[10.0, 5.0]], [0, 2], (1**2 + 2**2) / 2),
        (spaces.Tuple([spaces.Box(-1, 1), spaces.Discrete(2)]), None, [3, 0, 0], 2**2 / 2 + LOG2),
    ],
)
def test_each_kind_of_action_has_its_own_inverse_loss(space, action, output, expected):
    reward, rows = bare(E3B, space), line(0, 1)
    rows.action = [np.array(action)] if action else [np.ones((1, 1)), np.ones(1, np.int64)]
    make_linear(reward.inverse, bias=output)
    assert reward._loss(rows).item() == approx(expected)


def test_rnd_pays_and_learns_the_predictors_mean_squared_error():
    rnd, rows = bare(RND), walk((9, 9), (1, 1), (3, 5))
    make_linear(rnd.predictor, bias=1.0)
    assert bonus(rnd, rows) == approx([0, (2**2 + 4**2) / 2])
    assert rnd._loss(rows).item() == approx(10 / 2)


def test_rnd_standardises_observations_and_clips_them_at_five():
    rnd = bare(RND, standardize="all")
    make_linear(rnd.predictor)
    assert bonus(rnd, line(0, 990, 1010)) == approx([1 / 2, 1 / 2])
    assert rnd.bonus(line(0, 1020, 2000), np.zeros((2, 0))) == approx([2**2 / 2, 5**2 / 2])


def test_re3_pays_the_log_distance_to_the_kth_other_state():
    assert bonus(bare(RE3, k=2), line(9, 0, 1, 3, 7)) == approx(np.log1p([3, 2, 3, 6]))


def test_re3_remembers_states_across_episodes():
    re3 = bare(RE3, k=1)
    re3.watch(line(0, 1, 10, 20, end="terminated"))
    assert bonus(re3, line(0, 7)) == approx([math.log1p(10 - 7)])


def test_re3_pays_old_and_recent_rows_of_an_even_walk_alike():
    re3, rows = bare(RE3, capacity=500), line(*range(5_001))
    for start in range(0, 5_000, 100):
        re3.watch(rows[start : start + 100])
    old, recent = re3.bonus(rows, np.zeros((5_000, 0))).reshape(2, -1).mean(1)
    assert old == approx(recent, rel=0.1)


def test_rise_pays_a_power_of_that_distance():
    assert bonus(bare(RISE, k=1, alpha=0.25), line(9, 0, 1, 17)) == approx([1, 1, 16**0.75])


def test_ride_pays_the_change_over_the_root_of_the_visits():
    expected = [3, 3 / math.sqrt(2), 3 / math.sqrt(2), 0, 2]
    assert bonus(bare(RIDE), line(0, 3, 0, 3, 3, 5)) == approx(expected)


def test_ride_forgets_visits_beyond_its_capacity():
    assert bonus(bare(RIDE, capacity=2), line(0, 1, 2, 0, 2))[2:] == approx([2, 2 / math.sqrt(2)])


def test_e3b_pays_one_over_the_count_for_one_hot_states():
    x, y = (1, 0), (0, 1)
    counts = np.array([1, 0, 2, 1])
    assert bonus(bare(E3B, ridge=0.1), walk(x, x, y, x, y)) == approx(1 / (counts + 0.1))


@pytest.mark.parametrize("scale", [1, 1e5])
def test_e3b_agrees_with_inverting_the_covariance_at_each_step(scale):
    states = (np.random.default_rng(0).normal(size=(300, 2)) * scale).astype(np.float32)
    phi = states.astype(np.float64)
    expected = [
        phi[t] @ np.linalg.inv(0.1 * np.eye(2) + phi[:t].T @ phi[:t]) @ phi[t]
        for t in range(1, 300)
    ]
    assert bonus(bare(E3B, ridge=0.1), walk(*states)) == approx(expected, rel=1e-4)


def test_pseudo_counts_follow_the_kernel_of_the_nearest_states():
    reward = bare(PseudoCounts, k=2, kernel_epsilon=0.5, cluster_distance=0.25, count_floor=0.1)
    squares = [[4], [1, 1], [0, 1]]  # from 2, 1 and 0 to the two nearest before
    means = [4, 6 / 3, 7 / 5]
    counts = [
        sum(0.5 / (max(square / mean - 0.25, 0) + 0.5) for square in row)
        for row, mean in zip(squares, means, strict=True)
    ]
    assert bonus(reward, line(0, 2, 1, 0)) == approx(1 / (np.sqrt(counts) + 0.1))


def test_pseudo_counts_count_equal_states_up_to_the_greatest_similarity():
    expected = [*(1 / (np.sqrt([1, 2, 3]) + 1e-3)), 0]
    assert bonus(bare(PseudoCounts, max_similarity=2), line(*[5] * 5)) == approx(expected)


def test_ngu_boosts_the_episodic_bonus_by_the_clipped_lifelong_novelty():
    ngu, rows = bare(NGU, max_boost=2), line(0, 1, 1, 1, 1, 1, 3, 4)
    make_linear(ngu.lifelong.embedding, torch.eye(2))
    make_linear(ngu.lifelong.predictor)
    error = rows.next_obs[0][:, 0] ** 2 / 2
    boost = 1 + (error - error.mean()) / error.std()
    assert boost[0] < 1 < boost[-2] < 2 < boost[-1]
    assert bonus(ngu, rows) == approx(bonus(bare(PseudoCounts), rows) * boost.clip(1, 2), rel=1e-5)


def test_revd_pays_for_being_further_from_the_last_episode_than_from_this_one():
    revd = bare(REVD, k=2, alpha=0.25)
    revd.watch(line(0, 1, 2, end="truncated"))
    closest, own, last = np.array([[2, 1, 0], [2, 3, 1], [11, 12, 12]])
    expected = np.tanh(closest) * (last / (own + 1e-4)) ** 0.75
    assert bonus(revd, line(10, 12, 13, 13)) == approx(expected)


def test_revd_holds_a_first_episode_against_its_start():
    expected = np.tanh([1, 3]) * np.sqrt([1 / 1.0001, 4 / 3.0001])
    assert bonus(bare(REVD, k=1), line(0, 1, 4)) == approx(expected)


def test_disagreement_pays_the_variance_of_its_models_whatever_happened():
    reward = bare(Disagreement, num_models=3, bootstrap=1)
    for model, x in zip(reward.models, (0.0, 3.0, 6.0), strict=True):
        make_linear(model, bias=[x, 0])
    assert bonus(reward, line(0, 3, 100)) == approx([np.var([0, 3, 6]) / 2] * 2)
    assert reward._loss(line(0, 3)).item() == approx((9 + 0 + 9) / 3 / 2)


def test_each_model_of_the_ensemble_learns_from_its_own_draw_of_rows():
    reward, rows = bare(Disagreement, num_models=2, bootstrap=0.5), random_rows(20)
    for model in reward.models:
        make_linear(model)
    drawn = copy.deepcopy(reward.rng).random((2, 20)) < 0.5
    errors = np.square(rows.next_obs[0]).mean(1)
    assert reward._loss(rows).item() == approx((errors * drawn).mean() / 0.5)


@pytest.mark.parametrize(("share", "decoded"), [(1, (1, 0)), (0.5, (5 / 8, 3 / 8))])
def test_girm_pays_the_error_of_decoding_from_a_mix_of_true_and_guessed_action(share, decoded):
    girm = bare(GIRM, true_share=share)
    make_linear(girm.decoder, STEP)
    make_linear(girm.posterior, bias=[0, math.log(3), 0, 0])
    expected = math.dist(decoded, (2, 2)) ** 2 / 2
    assert bonus(girm, walk((0, 0), (2, 2), actions=[0])) == approx([expected])


def test_girms_loss_adds_reconstruction_divergence_and_the_guess_of_the_action():
    girm, mean, std = bare(GIRM, action_weight=3), np.array([1, -1]), np.array([2, 0.5])
    make_linear(girm.decoder, STEP)
    make_linear(girm.posterior, bias=[*mean, *np.log(std)])
    z = mean + std * copy.deepcopy(girm.rng).standard_normal(2, np.float32)
    guess = np.exp(z) / np.exp(z).sum()
    kl = (-np.log(std) + (std**2 + mean**2 - 1) / 2).sum()
    expected = math.dist(guess, (2, 2)) ** 2 / 2 + kl - 3 * math.log(guess[1])
    assert girm._loss(walk((0, 0), (2, 2), actions=[1])).item() == approx(expected, rel=1e-5)
