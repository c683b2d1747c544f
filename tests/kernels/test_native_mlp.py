import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rlkit.kernels import autograd, references
from rlkit.kernels.losses import td_loss
from rlkit.kernels.mlp import Mlp
from tests.kernels.native_support import (
    assert_close,
    floats,
    instruction_set,  # noqa: F401
    is_native,
    nn,
    normal,
)
from tests.sanitized.marks import forks_among_threads

# Sizes on both sides of each vector, tile, strip, group and block boundary.
widths = st.lists(
    st.integers(1, 20) | st.sampled_from([31, 48, 64, 65, 130, 257]), min_size=2, max_size=4
)
batches = st.integers(1, 18) | st.sampled_from([32, 47, 64, 65, 256, 257, 530])


def draw(rng, shape, activation, fan_in=1):
    """For ReLU, small whole numbers: sums are exact, so rounding cannot move one across zero."""
    if activation == "relu":
        return floats(rng.integers(-1, 2, shape))
    return normal(rng, *shape, scale=fan_in**-0.5)


def random_mlp(rng, widths, activation, activate_last=False):
    mlp = Mlp(widths, activation, activate_last=activate_last)
    for layer in mlp.layers:
        for parameter in layer.parameters():
            values = draw(rng, parameter.shape, activation, layer.in_features)
            parameter.data = torch.from_numpy(values)
    return mlp


def random_layers(rng, widths):
    weights = [normal(rng, m, n, scale=n**-0.5) for n, m in pairwise(widths)]
    return weights, [normal(rng, m) for m in widths[1:]]


def both_passes(weights, biases, x, d_out, threads=1, place=np.copy):
    """The bytes of every result of both passes, with each array put in memory by `place`."""

    def view(arrays):
        return nn.Mlp(arrays[: len(weights)], arrays[len(weights) :], "tanh", False)

    mlp = view([place(array) for array in weights + biases])
    grads = [place(np.zeros_like(array)) for array in weights + biases]
    out, saved = mlp.forward_saving(place(x), threads)
    d_x = mlp.backward(x, place(saved), place(d_out), view(grads), True, threads)
    frozen = mlp.backward(x, saved, d_out, None, True, threads)
    return [a.tobytes() for a in (mlp.forward(place(x), threads), out, d_x, frozen, *grads)]


def threaded_case(seed=0, rows=300):
    """Large enough for the pool to be used."""
    rng = np.random.default_rng(seed)
    return *random_layers(rng, [5, 130, 130, 3]), normal(rng, rows, 5), normal(rng, rows, 3)


@settings(max_examples=60)
@given(widths, batches, st.sampled_from(["relu", "tanh"]), st.booleans(), st.integers(0, 99))
@example([4, 64, 64, 2], 256, "tanh", False, 0)
@example([4, 256, 256, 1], 256, "relu", False, 0)
@example([3136, 70, 6], 19, "relu", True, 0)
@example([2200, 70, 6], 300, "tanh", False, 0)  # too many weights to go back in stages
@example([3136, 70, 6], 1, "tanh", False, 0)
def test_outputs_and_gradients_match_torch(widths, batch, activation, activate_last, seed):
    rng = np.random.default_rng(seed)
    mlp = random_mlp(rng, widths, activation, activate_last)
    inputs = draw(rng, (batch, widths[0]), activation)
    target, weight = torch.tensor(normal(rng, batch)), torch.full((batch,), float(batch))

    def run(backward):
        for parameter in mlp.parameters():
            parameter.grad = torch.ones_like(parameter)  # gradients are added, not assigned
        x = torch.tensor(inputs, requires_grad=True)
        out = mlp(x)
        backward(td_loss(out, None, target, weight)[0])
        with torch.no_grad():
            return [out, mlp(x), x.grad, *(parameter.grad for parameter in mlp.parameters())]

    with references():
        expected = run(torch.Tensor.backward)
    for backward in (torch.Tensor.backward, autograd.backward):
        results = run(backward)
        assert is_native(results[0])
        assert_close(results, expected, 2e-5)


@pytest.mark.parametrize("backward", [torch.Tensor.backward, autograd.backward])
def test_a_frozen_network_passes_gradients_to_its_input_only(backward):
    rng = np.random.default_rng(0)
    mlp, inputs = random_mlp(rng, [4, 33, 20, 1], "tanh"), normal(rng, 70, 4)

    def run():
        x = torch.tensor(inputs, requires_grad=True)
        backward(td_loss(mlp(x, frozen=True), None, torch.zeros(70), torch.full((70,), 70.0))[0])
        return [x.grad]

    with references():
        expected = run()
    assert_close(run(), expected)
    assert all(parameter.grad is None for parameter in mlp.parameters())


def test_an_empty_batch_gives_empty_results_and_no_gradient():
    weights, biases = random_layers(np.random.default_rng(0), [3, 5, 2])
    results = both_passes(weights, biases, np.zeros((0, 3)), np.zeros((0, 2)))
    assert results == [b""] * 4 + [bytes(array.nbytes) for array in weights + biases]


@pytest.mark.parametrize("batch", [1, 20])
def test_a_layer_without_inputs_gives_its_bias(batch):
    mlp = nn.Mlp([np.zeros((2, 0), np.float32)], [floats([3, 4])], "relu", False)
    assert mlp.forward(np.zeros((batch, 0))).tolist() == [[3, 4]] * batch


def test_changed_weights_take_effect_at_once():
    weight = floats([[2]])
    mlp = nn.Mlp([weight], [floats([1])], "relu", False)
    x = np.full((20, 1), 3, np.float32)
    assert (mlp.forward(x) == 2 * 3 + 1).all()
    weight[:] = 5
    assert (mlp.forward(x) == 5 * 3 + 1).all()


def test_saved_activations_outlive_later_passes():
    # y = tanh(x), so the slope at 0 is 1, and at 20 it is 0.
    mlp = nn.Mlp([floats([[1]])], [floats([0])], "tanh", True)
    x = np.zeros((20, 1), np.float32)
    saved = mlp.forward_saving(x)[1][:]
    later = [mlp.forward_saving(x + 20)[1] for _ in range(20)]
    assert (mlp.backward(x, saved, x + 1, None, True) == 1).all()
    assert (mlp.backward(x + 20, later[0], x + 1, None, True) == 0).all()


def test_tanh_is_accurate_to_a_millionth_of_its_value():
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 5000), np.linspace(0, 12, 100_000), [np.inf]])
    x = floats(np.concatenate([sizes, -sizes]))[:, None]
    y = nn.Mlp([floats([[1]])], [floats([0])], "tanh", True).forward(x)
    np.testing.assert_allclose(y, np.tanh(x.astype(np.float64)), rtol=1e-6, atol=0)
    assert np.abs(y).max() == 1


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("batch", [3, 20])
def test_nan_spreads_through_its_own_row_as_in_torch(activation, batch):
    rng = np.random.default_rng(0)
    mlp, inputs = random_mlp(rng, [3, 18, 2], activation), draw(rng, (batch, 3), activation)
    inputs[1, 0] = np.nan

    def run():
        mlp.zero_grad()
        x = torch.tensor(inputs, requires_grad=True)
        mlp(x).sum().backward()
        with torch.no_grad():
            return [mlp(x), x.grad, *(parameter.grad for parameter in mlp.parameters())]

    with references():
        expected = run()
    results = run()
    assert results[0].isnan().any(1).tolist() == [row == 1 for row in range(batch)]
    assert_close(results, expected)


@pytest.mark.parametrize("threads", [2, 3, 64])
def test_the_thread_count_changes_no_bit(threads):
    case = threaded_case(rows=800)  # more than one stage of the backward pass on three threads
    expected = both_passes(*case)
    for _ in range(5):
        assert both_passes(*case, threads) == expected


@pytest.mark.parametrize("offset", [1, 3, 8])
def test_alignment_changes_no_bit(offset):
    def shifted(array):
        result = np.empty(array.size + offset, np.float32)[offset:].reshape(array.shape)
        result[...] = array
        return result

    case = threaded_case()
    assert both_passes(*case, place=shifted) == both_passes(*case)


def test_concurrent_callers_each_get_their_own_result():
    cases = [threaded_case(seed) for seed in range(4)]
    expected = [both_passes(*case) for case in cases]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(lambda case: both_passes(*case, 2), cases * 5)) == expected * 5


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@forks_among_threads
def test_threads_work_in_a_forked_child():
    case = threaded_case()
    expected = both_passes(*case, 2)

    def check():
        assert both_passes(*case, 2) == expected

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_tied_layers_get_the_sum_of_their_gradients():
    rng = np.random.default_rng(0)
    (weight,), (bias,) = random_layers(rng, [64, 64])
    x, d_out = normal(rng, 512, 64), normal(rng, 512, 64)
    mlp = nn.Mlp([weight] * 2, [bias] * 2, "tanh", False)
    saved = mlp.forward_saving(x)[1]

    def gradients(weights, biases, threads=2):
        mlp.backward(x, saved, d_out, nn.Mlp(weights, biases, "tanh", False), False, threads)
        return weights

    apart = gradients(np.zeros((2, 64, 64), np.float32), np.zeros((2, 64), np.float32))
    tied = gradients([np.zeros_like(weight)] * 2, [np.zeros_like(bias)] * 2)
    assert_close([tied[0]], [apart[0] + apart[1]])
    alone = gradients([np.zeros_like(weight)] * 2, [np.zeros_like(bias)] * 2, threads=1)
    assert alone[0].tobytes() == tied[0].tobytes()


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("when", ["hook", "pre_hook"])
def test_a_layers_backward_hook_runs_whenever_it_was_added(when, used):
    mlp, x, calls = Mlp((3, 4, 2), "tanh"), torch.ones(5, 3), []
    if used:
        assert is_native(mlp(x))
    register = getattr(mlp.layers[1], f"register_full_backward_{when}")
    with register(lambda layer, *grads: calls.append(grads[-1][0])):
        mlp(x).sum().backward()
    assert [grad.tolist() for grad in calls] == [[[1, 1]] * 5]
    assert is_native(mlp(x))
