"""The linear system, against dense real matrices and scipy's exponential."""

import numpy as np
import pytest
import torch
from rlkit_s5.ssm import StateSpace, hippo_n, scan
from scipy.linalg import expm

WIDTH, MODES = 3, 4


def new_system(blocks=1):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return StateSpace(WIDTH, MODES, blocks, dt_min=0.01, dt_max=0.5)


def dense_hippo_n(size):
    """HiPPO-LegS, plus the rank-one term that makes it normal."""
    n, k = np.indices((size, size))
    legs = -np.where(n > k, np.sqrt((2 * n + 1) * (2 * k + 1)), (n == k) * (n + 1))
    return legs + np.sqrt((n + 0.5) * (k + 0.5))


def simulate(system, inputs, state):
    """Solves the differential equation over each step, with the input held as part of the state."""
    p = {name: value.detach().double().numpy() for name, value in system.named_parameters()}
    real, imag = np.diag(-np.exp(p["log_decay"])), np.diag(p["frequency"])
    rates = np.block([[real, -imag, p["b"][:MODES]], [imag, real, p["b"][MODES:]]])
    rates *= np.tile(np.exp(p["log_dt"]), 2)[:, None]
    over_one_step = expm(np.vstack([rates, np.zeros((WIDTH, rates.shape[1]))]))[: 2 * MODES]
    outputs = []
    for u in inputs.swapaxes(0, 1):
        state = np.hstack([state, u]) @ over_one_step.T
        outputs.append(2 * state @ p["c"].T + p["d"] * u)
    return np.stack(outputs, 1), state


@pytest.mark.parametrize("modes", [1, 4, 32])
def test_the_modes_and_their_conjugates_diagonalise_hippo_n(modes):
    values, vectors = (part.numpy() for part in hippo_n(modes))
    rebuilt = 2 * (vectors * values @ vectors.conj().T).real
    np.testing.assert_allclose(rebuilt, dense_hippo_n(2 * modes), atol=1e-3)


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_new_system_is_hippo_n_between_random_real_matrices(blocks):
    system = new_system(blocks)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        b, c = torch.randn(2 * MODES, WIDTH).numpy(), torch.randn(WIDTH, 2 * MODES).numpy()
        assert 0.01 <= system.log_dt.exp().min() < system.log_dt.exp().max() <= 0.5
        system.log_dt.fill_(np.log(0.2))
        pulse = torch.zeros(WIDTH, 6, WIDTH)
        pulse[:, 0] = torch.eye(WIDTH)
        response = system.unroll(pulse, torch.zeros(WIDTH, 2 * MODES))[0][:, -1].T
    a = np.kron(np.eye(blocks), dense_hippo_n(2 * MODES // blocks))
    held = np.linalg.solve(a, expm(0.2 * a) - np.eye(2 * MODES)) @ b
    expected = c @ expm(5 * 0.2 * a) @ held / np.sqrt(2 * MODES * WIDTH)
    np.testing.assert_allclose(response, expected, atol=1e-5)


@pytest.mark.parametrize("steps", [1, 2, 7, 32, 33, 500])
@pytest.mark.parametrize("how", ["unroll", "step", "kernel"])
@torch.no_grad()
def test_each_form_solves_the_differential_equation(how, steps):
    system, rng = new_system(), np.random.default_rng(0)
    kernel = system.kernel()
    for parameter in system.parameters():  # as learning would, after the kernel was made
        parameter += 0.3 * torch.from_numpy(rng.standard_normal(parameter.shape, np.float32))
    inputs = rng.standard_normal((2, steps, WIDTH), np.float32)
    state = rng.standard_normal((2, 2 * MODES), np.float32)
    expected, last = simulate(system, inputs, state)
    if how != "kernel":
        inputs, state = torch.from_numpy(inputs), torch.from_numpy(state)
    if how == "unroll":
        outputs, state = system.unroll(inputs, state)
    else:
        outputs = np.empty_like(expected)
        for t in range(steps):
            y, state = (kernel if how == "kernel" else system.step)(inputs[:, t], state)
            outputs[:, t] = y.tolist()
    np.testing.assert_allclose(outputs.tolist(), expected, atol=1e-4)
    np.testing.assert_allclose(state.tolist(), last, atol=1e-4)


def test_the_scans_gradient_is_that_of_finite_differences():
    generator = torch.Generator().manual_seed(0)
    factor, terms = (
        torch.rand(shape, dtype=torch.cdouble, generator=generator, requires_grad=True)
        for shape in [(2,), (1, 5, 2)]
    )
    assert torch.autograd.gradcheck(scan, (factor, terms))
