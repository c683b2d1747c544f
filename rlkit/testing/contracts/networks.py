"""What the clauses of encoders, planners, policies and distributions have in common."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map_only

from rlkit.common.codec import Leaves
from rlkit.common.network import Kernel, Network, kernel_of
from rlkit.testing.compare import CLOSE, expect_same, snapshot
from rlkit.testing.report import BreachError, InapplicableError
from rlkit.testing.runs import starts, stir
from rlkit.testing.subject import Subject

ROWS = 6  # the size of no other axis
BATCHES = (1, ROWS)


def acting(subject: Subject) -> tuple[Any, Any]:
    """An agent and the target in it, in eval mode, with weights as if it had learned a little."""
    agent = subject.agent()
    stir(agent.actor.eval())
    return agent, agent._assembly.modules[subject.kind]


def normal(*shape: int, seed: int = 0) -> Tensor:
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def observations(agent: Any, rows: int) -> Leaves:
    """Raw ones: drawn from the space, or on a text task, given by the env."""
    if agent.backbone is not None:
        return starts(agent, rows)
    space = copy.deepcopy(agent.observation_space)
    space.seed(0)
    return agent.actor.obs_codec.stack([space.sample() for _ in range(rows)])


def encoder_inputs(agent: Any) -> Any:
    """Observations as an encoder or an augmentation gets them."""
    return agent.actor.inputs(agent.actor.tensors(observations(agent, ROWS)))


def take(tree: Any, rows: Any) -> Any:
    """A copy of those rows of each tensor."""
    return tree_map_only(Tensor, lambda x: x[rows].clone(), tree)


def arrays(tree: Any) -> Any:
    return tree_map_only(Tensor, lambda x: x.detach().numpy().copy(), tree)


@torch.no_grad()
def expect_separate_rows(what: str, function: Callable[..., Any], *inputs: Any) -> None:
    together = function(*take(inputs, slice(None)))
    for row in range(ROWS):
        alone = function(*take(inputs, slice(row, row + 1)))
        expect_same(
            {what: take(together, slice(row, row + 1))},
            {what: alone},
            f"For row {row} alone, against the same row in a batch of {ROWS}",
            "A mean, a softmax or a reshape runs over the batch axis, or a call leaves state.",
            CLOSE,
        )


@torch.no_grad()
def expect_untouched(what: str, function: Callable[..., Any], **inputs: Any) -> None:
    before = snapshot(inputs)
    function(*inputs.values())
    expect_same(
        before,
        inputs,
        f"After {what}",
        "An operation in place, such as `+=` or `relu_`, or an assignment into a dict that was "
        "passed in. The caller still needs these values: make new ones.",
    )


def expect_gradients(network: nn.Module, outputs: Callable[[], Any]) -> None:
    """A loss on all of `outputs` has a finite gradient, not all zero, for each learnable weight."""
    learnable = {name: p for name, p in network.named_parameters() if p.requires_grad}
    if not learnable:
        raise InapplicableError("it has no weights to learn")
    network.train().zero_grad()
    with torch.enable_grad():
        tensors = [x for x in tree_leaves(outputs()) if isinstance(x, Tensor) and x.requires_grad]
        if tensors:
            terms = [(x * normal(*x.shape, seed=i)).sum() for i, x in enumerate(tensors)]
            torch.stack(terms).sum().backward()
    grads = {name: weight.grad for name, weight in learnable.items()}
    if bad := [name for name, g in grads.items() if g is not None and not g.isfinite().all()]:
        raise BreachError(
            f"The gradient of {', '.join(bad)} is not finite.",
            "A square root, a norm or a log at 0, or a `where` with NaN in the branch not taken.",
        )
    if idle := [name for name, g in grads.items() if g is None or not g.any()]:
        raise BreachError(
            f"No gradient reaches {', '.join(idle)}.",
            "The layer is not used, or is cut off by `detach`, `no_grad` or NumPy. If it is meant "
            "to stay fixed, make it a buffer or call `requires_grad_(False)`.",
        )


def find_kernel(network: Network, method: str) -> Kernel:
    if (kernel := kernel_of(network, method)) is None:
        raise InapplicableError("it has no kernel, and acts in torch")
    return kernel


@torch.no_grad()
def expect_kernel_agrees(
    network: Network, in_torch: Callable[[Any], Any], in_numpy: Callable[[Any], Any]
) -> None:
    """Each function takes a slice of the rows. The kernel was made before this changes weights."""
    causes = {
        "": "The kernel computes another function than the torch code does.",
        " after the weights changed in place": "The kernel keeps copies of the weights, or values "
        "computed from them. It lasts through updates: keep `weight.detach().numpy()`, which is "
        "a view, and compute the rest in each call.",
    }
    for when, cause in causes.items():
        for rows in BATCHES:
            expected, found = arrays(in_torch(slice(rows))), in_numpy(slice(rows))
            where = f"In the kernel's output for a batch of {rows}{when}"
            expect_same(expected, found, where, cause, CLOSE)
            expect_same(_dtypes(expected), _dtypes(found), where, "Keep to float32 arrays.")
        stir(network, seed=1)


def _dtypes(tree: Any) -> Any:
    return {f"the dtype of {path or 'it'}": str(x.dtype) for path, x in snapshot(tree).items()}
