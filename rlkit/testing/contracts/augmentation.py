"""The contract of an augmentation."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from rlkit.testing.compare import CLOSE, difference, expect_array, expect_same
from rlkit.testing.contracts import networks, shared
from rlkit.testing.contracts.networks import BATCHES, ROWS, take
from rlkit.testing.generators import expect_repeatable
from rlkit.testing.report import BreachError
from rlkit.testing.subject import Subject

_COPIES = 64


def shapes(subject: Subject) -> None:
    """It gives finite float32 tensors, nested and shaped as those that it was given."""
    augment, obs = _prepare(subject)
    codec = augment.context.obs
    for size in BATCHES:
        outputs = codec.flatten(augment(take(obs, slice(size))))
        for leaf, output in zip(codec.leaves, outputs, strict=True):
            expect_array(
                output,
                f"For a batch of {size}, {leaf.key}",
                (size, *leaf.float_shape),
                "A crop is not scaled back, or float64 draws were not passed to `self.tensor`.",
            )


def rows(subject: Subject) -> None:
    """What it does to a row does not depend on what the other rows hold."""
    (augment, obs), twin = _prepare(subject), subject.module()
    half = ROWS // 2
    other = tree_map_only(Tensor, lambda x: torch.cat([x[:half], x[half:] / 2]), obs)
    expect_same(
        {"obs": take(augment(obs), slice(half))},
        {"obs": take(twin(other), slice(half))},
        "With the same draws, and other rows in the rest of the batch",
        "A mean or a maximum runs over the batch axis.",
        CLOSE,
    )


def inputs(subject: Subject) -> None:
    """It leaves the observations as they were."""
    augment, obs = _prepare(subject)
    networks.expect_untouched("augmenting", augment, obs=obs)


def varies(subject: Subject) -> None:
    """It changes observations, and if it does so at random, each row by a draw of its own."""
    augment, obs = _prepare(subject)
    copies = take(obs, [0] * _COPIES)
    calls = [augment(take(copies, ...)) for _ in range(8)]
    if not any(difference(copies, call) for call in calls):
        raise BreachError("It gave every row back as it was.", "Its result is not returned.")
    across_rows = any(difference(take(call, [0] * _COPIES), call, CLOSE) for call in calls)
    if not across_rows and any(difference(calls[0], call) for call in calls):
        raise BreachError(
            f"{_COPIES} copies of one row all came out the same, though other calls differ.",
            "There is one draw for the whole batch. Draw with `size=len(batch)`.",
        )


def determinism(subject: Subject) -> None:
    """One seed gives one result, and the global generators are neither used nor changed."""
    _, obs = _prepare(subject)
    expect_repeatable(lambda: {"obs": subject.module()(take(obs, ...))})


def state(subject: Subject) -> None:
    """From a checkpoint, a new one goes on with the same draws."""
    augment, obs = _prepare(subject)
    augment(take(obs, ...))
    twin = shared.restored(subject, augment)
    expected, found = ([one(take(obs, ...)) for _ in range(4)] for one in (augment, twin))
    expect_same({"call": expected}, {"call": found}, "After loading", shared.LOST_STATE)


def _prepare(subject: Subject) -> tuple[Any, Any]:
    agent = subject.agent()
    return agent.augmentation, networks.encoder_inputs(agent)


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, varies, determinism, state]
CLAUSES += [shared.trains, shared.resumes]
