"""The gathers and the latent planner's kernels, and the walk back through them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlkit.agent import DQN, PPO
from rlkit.kernels import autograd, references
from rlkit.kernels.gather import join, take_rows, take_windows
from rlkit.kernels.plans import draw_plans, plan_loss
from tests.agent.helpers import small
from tests.kernels.native_support import (
    assert_close,
    assert_matches_reference,
    batches,
    floats,
    generators,
    instruction_set,  # noqa: F401
    is_native,
    nn,
    normal,
    tensor,
)

examples = settings(max_examples=20)
widths = st.sampled_from([1, 3, 32, 37])


def probed(*results):
    """A loss in which each value has its own weight, and then the results."""
    weights = (torch.arange(result.numel()).cos().reshape(result.shape) for result in results)
    return sum((r * w).sum() for r, w in zip(results, weights, strict=True)), *results


@examples
@given(generators, batches, widths)
def test_joined_and_repeated_rows_match_torch(rng, size, width):
    constant, index = tensor(normal(rng, size, 2)), rng.integers(size, size=size + 3)
    variables = [normal(rng, size, width), normal(rng, size, 1)]
    assert_matches_reference(
        lambda a, b: probed(take_rows(join(a, constant, b, a), index)), variables
    )


@examples
@given(generators, widths, st.integers(2, 9), st.sampled_from([None, "constant", "variable"]))
def test_windows_match_torch(rng, width, size, kind):
    lengths = rng.integers(1, 12, size=rng.integers(1, 6))
    tokens, memory = normal(rng, lengths.sum(), width), normal(rng, len(lengths), size - 1, width)
    rows, constant = rng.integers(len(tokens), size=20), tensor(memory) if kind else None

    def compute(tokens, memory=constant):
        return probed(take_windows(tokens, memory, lengths, rows, size))

    assert_matches_reference(compute, [tokens, memory] if kind == "variable" else [tokens])


def test_a_window_reaches_into_its_own_runs_memory():
    tokens, memory = torch.tensor([[1.0], [2], [3], [4]]), -torch.arange(1.0, 5).reshape(2, 2, 1)
    windows = take_windows(tokens, memory, np.array([3, 1]), np.arange(4), 3)
    assert windows.tolist() == [[-1, -2, 1], [-2, 1, 2], [1, 2, 3], [-3, -4, 4]]


@examples
@given(generators, batches, widths, st.integers(0, 5))
def test_drawn_plans_and_their_gradients_match_torch(rng, size, width, more):
    gaussians = np.tanh(normal(rng, size + more, 2 * width))
    later, noise = rng.integers(size + more, size=size), tensor(normal(rng, size, width))
    assert_matches_reference(lambda g: probed(*draw_plans(g, later, noise)), [gaussians], 1e-4)


@examples
@given(generators, batches, widths, st.booleans(), st.sampled_from([0, 1e-3, 50]))
def test_the_plan_loss_and_its_gradients_match_torch(rng, size, width, weighted, scale):
    change, reward = normal(rng, size, width, scale=scale), normal(rng, size, scale=scale)
    has_next, weight = floats(rng.random(size) < 0.7), floats(rng.random(size))
    constants = [tensor(x) for x in (change, reward, has_next, weight if weighted else None)]
    options = {"prediction_weight": 0.7, "kl_weight": 0.3, "free_bits": 0.5}

    def compute(guess, kl):
        loss, stats = plan_loss(guess, kl, *constants, **options)
        return size * loss, *stats

    assert_matches_reference(compute, [normal(rng, size, width + 1), floats(rng.random(size))])


def test_rows_and_shapes_that_do_not_fit_are_refused():
    x, rows = np.zeros((3, 2), np.float32), np.arange(3)
    for call, message in [
        (lambda: nn.take_rows_backward(x, rows, 2), "index holds 2"),
        (lambda: nn.take_windows(x, None, np.array([3]), rows - 1, 2), "rows holds -1"),
        (lambda: nn.take_windows(x, None, np.array([2, 2]), rows, 2), "add up to the 3"),
        (lambda: nn.take_windows(x, x[None], np.array([3]), rows, 2), "memory has shape"),
        (lambda: nn.take_windows_backward(x, np.array([4, -1]), rows, 2, 3), "at least 0"),
        (lambda: nn.draw_plans(x, rows + 1, x[:, :1]), "later holds 3"),
        (lambda: nn.draw_plans(x[:2], rows * 0, x[:, :1]), "a row for each"),
        (lambda: nn.plan_loss(x, rows, x, rows, rows, None, 1, 1, 1), "guess has shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_several_losses_add_up_and_a_node_that_torch_also_reaches_runs_once():
    x, calls = torch.ones(1, requires_grad=True), []

    def doubled(x):
        def pullback(grads, _):
            calls.append(x)
            return (2 * grads[0],)

        return autograd.attach((2 * x.detach().numpy(),), pullback, x)[0]

    shared = doubled(x)
    loss = autograd.attach((floats(0),), lambda g, _: (floats([g[0]]),), doubled(shared))[0]
    assert is_native(loss)
    autograd.backward(loss, loss, (3 * shared).sum(), torch.tensor(1.0))
    assert (x.grad.item(), len(calls)) == (2 * 4 + 3 * 2, 2)


@pytest.mark.parametrize("cls", [PPO, DQN])
@pytest.mark.parametrize("encoder", ["identity", "mlp"])
def test_a_latent_planner_learns_as_on_the_references_without_the_engine(cls, encoder, monkeypatch):
    def trained():
        planner = {"name": "latent", "free_bits": 0}
        agent = small(cls, "CartPole-v1", planner=planner, encoder=encoder, num_envs=2)
        agent.train(32)
        assert agent.updates
        return agent.state_dict().values()

    with references():
        expected = trained()
    monkeypatch.setattr(torch.autograd, "backward", lambda *_: pytest.fail("the engine ran"))
    assert_close(trained(), expected, 1e-4)
