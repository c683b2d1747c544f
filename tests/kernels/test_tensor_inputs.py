"""Kernels read tensors where they lie, and mix with torch's own graph."""

import numpy as np
import pytest
import torch

from rlkit.kernels import kernels_available, references
from rlkit.kernels.autograd import backward
from rlkit.kernels.backend import native
from rlkit.kernels.mlp import Mlp

pytestmark = pytest.mark.skipif(not kernels_available(), reason="RLKIT_NATIVE=0")
GRID = torch.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(
    "x",
    [
        GRID,
        GRID[1:3],
        GRID[:, ::2],
        GRID.T,
        GRID[:0],
        GRID[0].expand(3, 6),
        GRID.double(),
        GRID.int(),
        torch.nn.Parameter(GRID),
    ],
)
def test_a_tensor_of_any_layout_is_read_as_its_values(x):
    width = x.shape[1]
    result = native.nn.normalize(x, torch.ones(width), torch.full((width,), 2.0), 1e9)
    np.testing.assert_array_equal(result, 2 * (x.detach().numpy() - 1))


def test_a_tensor_that_is_not_in_memory_is_an_error():
    with pytest.raises(TypeError, match="meta"):
        native.nn.normalize(GRID.to("meta"), GRID[0], GRID[0], 1.0)


def test_a_strided_tensor_is_not_written_through_a_copy():
    with pytest.raises(ValueError, match="in place"):
        native.nn.polyak(torch.zeros(8)[::2], torch.ones(4), 0.5)


@pytest.fixture
def mlp():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Mlp((6, 5, 2), "tanh")


def test_autograd_grad_returns_gradients_and_leaves_the_parameters_alone(mlp):
    backward(mlp(GRID / 24).sum())
    first = [p.grad.clone() for p in mlp.parameters()]
    returned = torch.autograd.grad(mlp(GRID / 24).sum(), list(mlp.parameters()))
    torch.testing.assert_close(list(returned), first)
    torch.testing.assert_close([p.grad for p in mlp.parameters()], first)
    backward(mlp(GRID / 24).sum())
    torch.testing.assert_close([p.grad for p in mlp.parameters()], [2 * g for g in first])


def test_a_second_derivative_is_refused_with_the_way_to_get_one(mlp):
    with pytest.raises(RuntimeError, match="references"):
        torch.autograd.grad(mlp(GRID).sum(), mlp.layers[0].weight, create_graph=True)


def test_replaced_weights_take_effect_at_the_next_call(mlp):
    before = mlp(GRID)
    mlp.load_state_dict({name: -value for name, value in mlp.state_dict().items()}, assign=True)
    with references():
        expected = mlp(GRID)
    torch.testing.assert_close(mlp(GRID), expected)
    assert not torch.allclose(before, expected)
