"""Made-up but plausible inputs, on which an exported file is checked."""

from typing import NamedTuple

import numpy as np

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Leaves
from rlkit.common.leaf import Leaf
from rlkit.common.moments import RunningMoments
from rlkit.deploy.signature import Signature
from rlkit.xploit.actor import Actor
from rlkit.xploit.inputs import Inputs

_WIDEST = 1e3  # a float's bounds that are further apart say nothing about its usual values
_LONGEST_WINDOW = 64


class Step(NamedTuple):
    """One batch of a trial. The memory comes from the step before."""

    obs: Leaves
    mask: np.ndarray | None
    first: np.ndarray


def trials(actor: Actor, signature: Signature) -> list[list[Step]]:
    """Runs of steps at three batch sizes. Row 0 starts a new episode in the last step but one.

    With memory, one run is long enough to fill the planner's window. Without, each is one step.
    """
    rng, lengths = np.random.default_rng(0), {1: 1, 7: 1, 56: 1}
    if actor.planner is not None:
        window = min(actor.planner.window or actor.planner.span, _LONGEST_WINDOW)
        lengths = {1: 4, 7: window + 3, 56: 2}

    def step(rows: int, restarts: bool) -> Step:
        obs = plausible_observations(actor.inputs, rng, rows)
        mask = plausible_masks(signature.action, rng, rows) if signature.masked else None
        return Step(obs, mask, restarts & (np.arange(rows) == 0))

    return [[step(rows, t == n - 2) for t in range(n)] for rows, n in lengths.items()]


def plausible_observations(inputs: Inputs, rng: np.random.Generator, rows: int) -> Leaves:
    """Near the normaliser's statistics where it has some, and otherwise within the bounds."""
    return [_draw(leaf, inputs.moments.get(leaf.key), rng, rows) for leaf in inputs.codec.leaves]


def plausible_masks(action: ActionCodec, rng: np.random.Generator, rows: int) -> np.ndarray:
    """Each allows about half of every choice's values, and at least one."""
    ranks = [rng.random((rows, size)) for size in action.mask_groups]
    return np.concatenate([(r > 0.5) | (r == r.max(1, keepdims=True)) for r in ranks], axis=1)


def _draw(
    leaf: Leaf, moments: RunningMoments | None, rng: np.random.Generator, rows: int
) -> np.ndarray:
    shape = (rows, *leaf.shape)
    if leaf.kind != "Box":
        return rng.integers(leaf.low, leaf.high, shape, leaf.dtype, endpoint=True)
    largest = np.finfo(np.float32).max
    low, high = (bound.astype(float).clip(-largest, largest) for bound in (leaf.low, leaf.high))
    if moments is not None and moments.count:
        mean, var = moments.mean.reshape(leaf.shape), moments.var.reshape(leaf.shape)
        values = rng.normal(mean, np.sqrt(var), shape)
    else:
        near_zero = rng.normal(np.clip(0, low, high), 1, shape).clip(low, high)
        values = np.where(high - low <= _WIDEST, rng.uniform(low, high, shape), near_zero)
    if leaf.dtype.kind != "f":
        values = values.round().clip(low, high)
    return values.astype(leaf.dtype)
