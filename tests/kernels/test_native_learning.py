"""Loss heads, the optimiser and the return estimators."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit.kernels import references
from rlkit.kernels.distributions import categorical_score
from rlkit.kernels.losses import ppo_loss, q_target, td_loss
from rlkit.kernels.optim import adam_step, polyak
from rlkit.kernels.returns import gae
from tests.kernels.native_support import (
    assert_close,
    assert_matches_reference,
    batches,
    floats,
    generators,
    instruction_set,  # noqa: F401
    nn,
    normal,
    tensor,
)

examples = settings(max_examples=30)
widths = st.integers(1, 6)
sizes = st.integers(0, 70) | st.sampled_from([2049, 9155])
fractions = st.sampled_from([0, 0.005, 0.5, 0.99, 1])


@examples
@given(generators, batches, st.sampled_from([0.1, 0.3, math.inf]), st.booleans(), st.booleans())
def test_ppo_loss_and_its_gradients_match_torch(rng, batch, clip_range, normalize, first_epoch):
    log_prob = normal(rng, batch)
    old_log_prob = log_prob + normal(rng, batch, scale=0 if first_epoch else 0.3)
    constants = [tensor(x) for x in (old_log_prob, normal(rng, batch) + 1, normal(rng, batch))]

    def compute(*variables):
        loss, stats = ppo_loss(
            *variables,
            *constants,
            clip_range=clip_range,
            vf_coef=0.5,
            ent_coef=0.1,
            normalize_advantage=normalize,
        )
        return loss, *stats

    assert_matches_reference(compute, [log_prob, normal(rng, batch), normal(rng, batch, 1)])


def test_gradients_pass_through_a_chain_of_native_and_torch_steps():
    rng = np.random.default_rng(0)
    action = tensor(floats(rng.integers(3, size=(9, 1))))
    constants = [tensor(normal(rng, 9, scale=0.2) - 1) for _ in range(3)]
    options = {"clip_range": 0.2, "vf_coef": 0.5, "ent_coef": 0.1, "normalize_advantage": True}

    def compute(logits):
        value = logits.sum(1, keepdim=True)
        return ppo_loss(*categorical_score(logits, action, None), value, *constants, **options)[:1]

    assert_matches_reference(compute, [normal(rng, 9, 3)])
    assert_matches_reference(lambda logits: [3 * compute(logits)[0]], [normal(rng, 9, 3)])


@examples
@given(generators, batches, widths, st.booleans(), st.sampled_from([0.5, 1, math.inf]))
def test_td_loss_and_its_gradient_match_torch(rng, batch, width, chosen, huber):
    action = tensor(floats(rng.integers(width, size=(batch, 1)))) if chosen else None
    target, weight = tensor(normal(rng, batch)), tensor(rng.random(batch, np.float32))
    assert_matches_reference(
        lambda q: td_loss(q, action, target, weight, huber), [normal(rng, batch, width)]
    )


def test_a_nan_makes_the_loss_and_its_gradient_nan():
    one, bad = floats([1]), floats([np.nan])
    loss, _, d_q = nn.td_loss(one[None], None, bad, one, 1.0)
    assert np.isnan([loss, d_q.item()]).all()
    loss, _, d_log_prob, _, _ = nn.ppo_loss(bad, one, one[None], one, one, one, 0.2, 1, 1, False)
    assert np.isnan([loss, d_log_prob.item()]).all()


@examples
@given(generators, batches, widths, st.booleans())
def test_q_target_matches_torch(rng, batch, width, masked):
    mask = rng.random((batch, width)) < 0.5 if masked else None  # a last state may allow nothing
    next_q, chooser = normal(rng, batch, width), normal(rng, batch, width).round()
    chooser[0, -1] = np.nan
    arguments = [tensor(x) for x in (next_q, chooser, mask, normal(rng, batch), normal(rng, batch))]
    with references():
        expected = q_target(*arguments)
    assert_close([q_target(*arguments)], [expected])


def test_a_masked_action_never_sets_the_target(backend):
    next_q, mask = torch.tensor([[1.0, 100.0]]), torch.tensor([[True, False]])
    assert q_target(next_q, next_q, mask, torch.zeros(1), torch.ones(1)).item() == 1


@examples
@given(generators, sizes, st.integers(1, 10**6), st.sampled_from([0.5, 1e3, math.inf]))
def test_adam_step_matches_the_reference(rng, size, step, max_norm):
    state = *(normal(rng, size) for _ in range(3)), rng.random(size, np.float32)

    def run():
        tensors = list(map(tensor, state))
        return adam_step(*tensors, step, 0.1, (0.9, 0.999), 1e-5, max_norm), *tensors

    with references():
        expected = run()
    assert_close(run(), expected, 2e-6)


@pytest.mark.parametrize("max_norm", [0.5, math.inf])
def test_adam_follows_torch_optim_over_many_steps(max_norm):
    rng = np.random.default_rng(0)
    params, mean, square = tensor(normal(rng, 101)), torch.zeros(101), torch.zeros(101)
    theirs = params.clone().requires_grad_()
    optimizer = torch.optim.Adam([theirs], lr=0.01, betas=(0.8, 0.99), eps=1e-3)
    for step in range(1, 31):
        grads = tensor(normal(rng, 101, scale=rng.choice([0.001, 1])))
        theirs.grad = grads.clone()
        expected_norm = torch.nn.utils.clip_grad_norm_([theirs], max_norm).item()
        optimizer.step()
        norm = adam_step(params, grads, mean, square, step, 0.01, (0.8, 0.99), 1e-3, max_norm)
        assert norm == pytest.approx(expected_norm, rel=1e-6)
    assert_close([params], [theirs], 2e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_gradient_without_a_finite_norm_changes_nothing(bad):
    state = np.ones((4, 37), np.float32)
    state[1, -1] = bad
    before = state.tobytes()
    assert not math.isfinite(nn.adam_step(*state, 1, 0.1, 0.9, 0.999, 1e-8, 0.5))
    assert state.tobytes() == before


def test_denormal_moments_become_zero_and_the_float_mode_is_restored():
    tiny = np.finfo(np.float32).tiny
    params, grads = np.zeros((2, 20), np.float32)
    mean, square = np.full((2, 20), tiny, np.float32)
    nn.adam_step(params, grads, mean, square, 1, 0.1, 0.9, 0.5, 1e-8, math.inf)
    assert tiny / np.float32(2) > 0
    if nn.instruction_sets() != ["scalar"]:  # other CPUs keep their denormals
        assert not square.any()


@examples
@given(generators, sizes, fractions)
def test_polyak_matches_torch(rng, size, tau):
    start, source = normal(rng, size), tensor(normal(rng, size))
    target, expected = tensor(start), tensor(start)
    polyak(target, source, tau)
    with references():
        polyak(expected, source, tau)
    assert_close([target], [expected], 1e-6)


@pytest.mark.parametrize("size", [1, 7, 17, 31])
def test_passes_over_a_buffer_leave_its_neighbours_alone(size):
    memory = np.ones((4, size + 32), np.float32)
    inner = memory[:, 16:-16]
    nn.adam_step(*inner, 1, 0.1, 0.9, 0.999, 1e-8, 0.5)
    nn.polyak(inner[0], inner[1], 0.5)
    assert (inner != 1).all()
    assert (memory == 1).sum() == 4 * 32


@examples
@given(generators, st.integers(0, 200), st.integers(1, 8), fractions, fractions)
def test_gae_matches_numpy(rng, size, envs, gamma, lam):
    terminated, truncated = rng.random((2, size)) < 0.1
    successor = np.arange(size) + envs
    successor[terminated | truncated | (successor >= size)] = -1
    arguments = *normal(rng, 3, size), terminated, successor, gamma, lam
    with references():
        expected = gae(*arguments)
    assert_close([gae(*arguments)], [expected], 1e-6)


@pytest.mark.parametrize(("terminated", "at_cut"), [(False, 0), (True, -1)])
def test_advantages_stop_at_an_episode_boundary(backend, terminated, at_cut):
    # Two episodes of two steps, worth 1 and 100. A leak would give 99 at the cut.
    value = floats([1, 1, 100, 100])
    ends, successor = np.array([False, terminated, False, False]), np.array([1, -1, 3, -1])
    advantage = gae(0 * value, value, value, ends, successor, 1.0, 1.0)
    assert advantage.tolist() == [at_cut, at_cut, 0, 0]


@pytest.mark.parametrize("later", [-2, 0, 1, 3])
def test_advantages_refuse_a_successor_that_is_not_a_later_row(backend, later):
    value = floats([1, 2, 3])
    with pytest.raises(ValueError, match=r"successor\[1\]"):
        gae(value, value, value, value < 0, np.array([-1, later, -1]), 0.9, 0.9)
