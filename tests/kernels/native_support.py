"""What the tests of the native network kernels share."""

import os

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from rlkit.kernels import autograd, references
from rlkit.kernels.backend import native, why_not_native

if os.environ.get("RLKIT_NATIVE") == "0":
    pytest.skip("RLKIT_NATIVE=0", allow_module_level=True)
assert why_not_native() is None, why_not_native()

nn, echo = native.nn, native.echo
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
batches = st.sampled_from([1, 2, 7, 16, 33, 256])


@pytest.fixture(params=nn.instruction_sets(), autouse=True)
def instruction_set(request):
    """Runs each test of a module that imports it at every instruction set this CPU has."""
    before = nn.instruction_set()
    nn.set_instruction_set(request.param)
    yield request.param
    nn.set_instruction_set(before)


def floats(values):
    return np.array(values, np.float32)


def normal(rng, *shape, scale=1.0):
    return floats(scale * rng.standard_normal(shape))


def random_mask(rng, rows, columns):
    """Allows about half of the actions, and at least one in each row."""
    mask = rng.random((rows, columns)) < 0.5
    mask[np.arange(rows), rng.integers(columns, size=rows)] = True
    return mask


def tensor(value):
    """An array as a tensor of its own; anything else as it is."""
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def assert_close(actual, expected, tolerance=1e-5):
    """Each result is within `tolerance` of its reference's largest finite value, or of 1."""
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = (np.asarray(x.detach() if torch.is_tensor(x) else x) for x in (ours, theirs))
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale, strict=True)


def assert_matches_reference(compute, variables, tolerance=1e-5):
    """Holds the results and gradients of `compute` to the references, by both ways of going back.

    `compute` takes a tensor for each array in `variables`, and returns a loss and other results.
    """

    def run(backward):
        leaves = [torch.tensor(variable, requires_grad=True) for variable in variables]
        results = compute(*leaves)
        backward(results[0])
        return [*results, *(leaf.grad for leaf in leaves)]

    with references():
        expected = run(torch.Tensor.backward)
    assert_close(run(torch.Tensor.backward), expected, tolerance)
    assert_close(run(autograd.backward), expected, tolerance)


def is_native(result):
    return hasattr(result.grad_fn, "native_call")
