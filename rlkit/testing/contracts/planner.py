"""The contract of a planner. `step` defines it, and its other methods are held to that."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.testing.compare import CLOSE, expect_array, expect_same
from rlkit.testing.contracts import networks, shared
from rlkit.testing.contracts.networks import BATCHES, ROWS, arrays, normal, take
from rlkit.testing.report import InapplicableError
from rlkit.testing.subject import Subject
from rlkit.xploit.planner import History, Planner
from rlkit.xploit.planner.base import State

_STEPS = 11  # not a power of two, which a parallel scan would find easy
_LENGTHS = np.array([_STEPS, 1, 4, 2, 7, 3])


def shapes(subject: Subject) -> None:
    """`step` gives a plan (batch, plan_dim) and a memory as `memory_shapes` says, in float32."""
    planner, x, _ = _prepare(subject, warm=False)
    cause = (
        "`plan_dim` or `memory_shapes` is not what `step` returns, or a `squeeze()` drops an axis."
    )
    for size in BATCHES:
        plan, memory = planner.step(x[:size, 0].clone(), _blank(planner, size))
        expect_array(plan, f"For a batch of {size}, the plan", (size, planner.plan_dim), cause)
        declared, found = (dict.fromkeys(names) for names in (planner.memory_shapes, memory))
        expect_same(declared, found, "In the memory", cause)
        for name, shape in planner.memory_shapes.items():
            what = f"For a batch of {size}, the memory {name!r}"
            expect_array(memory[name], what, (size, *shape), cause)


def rows(subject: Subject) -> None:
    """A row's plan and memory do not depend on the other rows of its batch."""
    planner, x, memory = _prepare(subject)
    networks.expect_separate_rows("step", planner.step, x[:, 0], memory)


def inputs(subject: Subject) -> None:
    """`step`, `unroll`, `advance` and `forward` leave their input and the memory as they were."""
    planner, x, memory = _prepare(subject)
    networks.expect_untouched("step", planner.step, x=x[:, 0].clone(), memory=memory)
    networks.expect_untouched("unroll", planner.unroll, x=x, memory=memory)
    networks.expect_untouched("advance", planner.advance, x=x, memory=memory)
    flat, history = _history(planner, x, memory, None)
    networks.expect_untouched("forward", planner, x=flat, history=history)


@torch.no_grad()
def unroll(subject: Subject) -> None:
    """`unroll` gives the plans and the memory that `step` gives, one step after another."""
    planner, x, memory = _prepare(subject)
    for steps in (1, 2, _STEPS):
        start = x[:, :steps], memory
        expect_same(
            dict(zip(("plans", "memory"), _stepped(planner, *start), strict=True)),
            dict(zip(("plans", "memory"), planner.unroll(*take(start, ...)), strict=True)),
            f"Over {steps} steps from a memory that is not empty",
            "`unroll` ignores the memory that it starts from, or is off by one step.",
            CLOSE,
        )


@torch.no_grad()
def advance(subject: Subject) -> None:
    """`advance` gives the memory that `step` ends with."""
    planner, x, memory = _prepare(subject)
    for steps in (1, 2, _STEPS):
        start = x[:, :steps], memory
        expect_same(
            {"memory": _stepped(planner, *start)[1]},
            {"memory": planner.advance(*take(start, ...))},
            f"After {steps} steps from a memory that is not empty",
            "`advance` ignores the memory that it starts from, or is off by one step.",
            CLOSE,
        )


def forward(subject: Subject) -> None:
    """`forward` gives the plans that `step` gives, for the wanted rows of runs of any lengths."""
    planner, x, memory = _prepare(subject)
    for start in (None, memory):
        plans = _laid_out(_stepped(planner, x, start or _blank(planner, ROWS))[0])
        for wanted in (None, np.arange(0, len(plans), 3)):
            which = "all rows" if wanted is None else "every third row"
            expect_same(
                {"plan": plans if wanted is None else plans[wanted]},
                {"plan": planner(*_history(planner, x, start, wanted)).plan},
                f"For {which}, {'with' if start else 'without'} history.memory",
                "`forward` ignores `history.memory` or `history.wanted`, or lets one run flow "
                "into the next. Then the agent learns from other plans than it acts on.",
                CLOSE,
            )


@torch.no_grad()
def causal(subject: Subject) -> None:
    """A plan does not depend on later steps, in `unroll` or in `forward`."""
    planner, x, memory = _prepare(subject)
    now = _STEPS // 2
    other = torch.cat([x[:, :now], x[:, now:] + 1], 1)

    def early(x: Tensor) -> dict[str, Tensor]:
        return {
            "unroll's plan": planner.unroll(*take((x, memory), ...))[0][:, :now],
            "forward's plan": planner(*_history(planner, x, memory, None)).plan[:now],
        }

    expect_same(
        early(x),
        early(other),
        f"With other inputs from step {now} on",
        "Attention without a causal mask, a convolution padded on both sides, or a mean over time.",
        CLOSE,
    )


@torch.no_grad()
def window(subject: Subject) -> None:
    """A plan depends on no more steps than `window` says."""
    planner, _, memory = _prepare(subject)
    if planner.window is None:
        raise InapplicableError("its window is the whole episode")
    x = normal(ROWS, planner.window, planner.input_dim, seed=2)
    expect_same(
        {"plan": _stepped(planner, x, _blank(planner, ROWS))[0][:, -1]},
        {"plan": _stepped(planner, x, memory)[0][:, -1]},
        f"With other steps before the last {planner.window}",
        "`window` is too small, so a replayed row would get too short a history. It counts the "
        "current step. For a memory that never forgets, it is None.",
        CLOSE,
    )


def gradients(subject: Subject) -> None:
    """A loss on the plans, with the planner's own, has a finite gradient for every weight."""
    planner, x, memory = _prepare(subject)
    networks.expect_gradients(planner, lambda: planner(*_history(planner, x, memory, None))[:2])


def kernel(subject: Subject) -> None:
    """Its NumPy `kernel` gives what `step` gives, also after the weights have changed."""
    planner, x, memory = _prepare(subject)
    step, start = networks.find_kernel(planner, "step"), (x[:, 0], memory)
    networks.expect_kernel_agrees(
        planner,
        lambda rows: dict(zip(("plan", "memory"), planner.step(*take(start, rows)), strict=True)),
        lambda rows: dict(zip(("plan", "memory"), step(*arrays(take(start, rows))), strict=True)),
    )


def _prepare(subject: Subject, warm: bool = True) -> tuple[Any, Tensor, State]:
    """The planner, inputs (ROWS, steps, input_dim), and the memory of some steps before them."""
    _, planner = networks.acting(subject)
    memory = _blank(planner, ROWS)
    if warm:
        memory = _stepped(planner, normal(ROWS, 3, planner.input_dim, seed=1), memory)[1]
    return planner, normal(ROWS, _STEPS, planner.input_dim), memory


def _blank(planner: Planner, size: int) -> State:
    return {name: torch.zeros(size, *shape) for name, shape in planner.memory_shapes.items()}


@torch.no_grad()
def _stepped(planner: Planner, x: Tensor, memory: State) -> tuple[Tensor, State]:
    plans = []
    for column in x.unbind(1):
        plan, memory = planner.step(*take((column, memory), ...))
        plans.append(plan)
    return torch.stack(plans, 1), take(memory, ...)


def _laid_out(steps: Tensor) -> Tensor:
    return torch.cat([run[:length] for run, length in zip(steps, _LENGTHS, strict=True)])


def _history(
    planner: Planner, x: Tensor, memory: State | None, wanted: np.ndarray | None
) -> tuple[Tensor, History]:
    """`forward`'s arguments for the start of each row of `x`, as in an update."""
    flat, width = _laid_out(x), planner.context.feature_dim
    count = len(flat) if wanted is None else len(wanted)
    action, reward = normal(count, flat.shape[1] - width, seed=3), normal(count, seed=4)
    parts = flat[:, :width].clone(), flat[:, width:].clone(), _LENGTHS.copy()
    return flat, History(*parts, take(memory, ...), wanted, action, reward)


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, unroll, advance, forward, causal]
CLAUSES += [window, gradients, kernel, *shared.IN_TRAINING, shared.export]
