"""The contract of an encoder."""

from typing import Any

import torch

from rlkit.testing.compare import expect_array
from rlkit.testing.contracts import networks, shared
from rlkit.testing.contracts.networks import BATCHES, arrays, take
from rlkit.testing.subject import Subject


def shapes(subject: Subject) -> None:
    """It gives finite float32 features (batch, feature_dim), for a batch of 1 and of several."""
    encoder, obs = _prepare(subject)
    for size in BATCHES:
        expect_array(
            encoder(take(obs, slice(size))),
            f"For a batch of {size}, the output",
            (size, encoder.feature_dim),
            "A `squeeze()` drops the batch axis, or a reshape fixes its size.",
        )


def rows(subject: Subject) -> None:
    """A row's features do not depend on the other rows of its batch."""
    networks.expect_separate_rows("features", *_prepare(subject))


def inputs(subject: Subject) -> None:
    """It leaves the observations as they were."""
    encoder, obs = _prepare(subject)
    networks.expect_untouched("forward", encoder, obs=obs)


def gradients(subject: Subject) -> None:
    """A loss on the features has a finite gradient that reaches every weight."""
    encoder, obs = _prepare(subject)
    networks.expect_gradients(encoder, lambda: encoder(obs))


def kernel(subject: Subject) -> None:
    """Its NumPy `kernel` gives what `forward` gives, also after the weights have changed."""
    encoder, obs = _prepare(subject)
    encode = networks.find_kernel(encoder, "forward")
    flat = arrays(torch.cat([leaf.flatten(1) for leaf in encoder.context.obs.flatten(obs)], 1))
    networks.expect_kernel_agrees(
        encoder, lambda rows: encoder(take(obs, rows)), lambda rows: encode(flat[rows].copy())
    )


def _prepare(subject: Subject) -> tuple[Any, Any]:
    agent, encoder = networks.acting(subject)
    return encoder, networks.encoder_inputs(agent)


CLAUSES = [shared.builds, shared.config, shapes, rows, inputs, gradients, kernel]
CLAUSES += [*shared.IN_TRAINING, shared.export]
