"""Holds an exported file to the actor that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlkit.common.codec import Leaves
from rlkit.common.errors import ExportError
from rlkit.common.leaf import Leaf
from rlkit.deploy.graph import PolicyGraph
from rlkit.deploy.session import OnnxSession

_UNBOUNDED = 1e9
_NUDGES_AT_ONCE = 256


@dataclass(frozen=True)
class _Answer:
    """What the actor does for one batch."""

    feed: dict[str, np.ndarray]
    params: Tensor  # the policy's output, from which the distribution chose
    action: Leaves

    @property
    def finite(self) -> np.ndarray:
        """The rows that count: made-up observations may lie outside an encoder's domain."""
        return self.params.isfinite().all(1).numpy()


class Verifier:
    """Records the actor's answers at once, before tracing can touch the graph's state.

    A continuous action must agree to `tolerance` of its range. A choice must be equal, unless a
    change of `tolerance` of its size to the policy's output would make it so: a near-tie.
    """

    def __init__(
        self, graph: PolicyGraph, feeds: list[dict[str, np.ndarray]], tolerance: float
    ) -> None:
        self._graph, self._tolerance = graph, tolerance
        self._answers = [self._ask(feed) for feed in feeds]
        if not any(answer.finite.any() for answer in self._answers):
            raise ExportError(
                "The policy's output is not finite, so there is nothing worth exporting. "
                "Its weights have diverged: export an earlier checkpoint."
            )

    def check(self, model: bytes) -> None:
        """Raises ExportError unless the ONNX file `model` acts as the actor did."""
        try:
            session = OnnxSession(model)
            results = [session.run(answer.feed) for answer in self._answers]
        except Exception as error:
            raise ExportError(
                f"ONNX Runtime cannot run the exported graph: {error!s:.400}\nA node's name starts "
                "with its module's. Write that step with other operators, in float32."
            ) from error
        for answer, result in zip(self._answers, results, strict=True):
            if mismatch := next(self._mismatches(answer, result), None):
                raise ExportError(
                    f"The exported graph does not act as the actor does: in a batch of "
                    f"{len(answer.params)}, {mismatch}. Look for a module that is random in eval "
                    "mode, keeps state between calls, or branches on the batch size. If this is "
                    f"only rounding, raise tolerance, which is {self._tolerance:g}."
                )

    def _ask(self, feed: dict[str, np.ndarray]) -> _Answer:
        params: list[Tensor] = []

        def record(_: Any, inputs: tuple[Tensor, ...]) -> None:
            params.append(inputs[0])

        try:
            with self._graph.actor.distribution.register_forward_pre_hook(record):
                action = self._graph(*map(torch.tensor, feed.values()))
        except Exception as error:
            rows = len(next(iter(feed.values())))
            raise ExportError(
                f"The actor cannot be exported, because on the CPU it fails on a batch of {rows}: "
                f"{error!r:.300}. Its modules must take any batch size, on any device."
            ) from error
        return _Answer(feed, params[0], [leaf.numpy() for leaf in action])

    def _mismatches(self, answer: _Answer, result: Leaves) -> Iterator[str]:
        for index, leaf in enumerate(self._graph.signature.action.leaves):
            expected, found = answer.action[index], result[index]
            if (found.shape, found.dtype) != (expected.shape, expected.dtype):
                yield f"{leaf.key} is {found.dtype} of shape {found.shape}, which is not {leaf}"
                continue
            continuous = leaf.dtype.kind == "f"
            agrees = self._close(leaf, expected, found) if continuous else found == expected
            for where in map(tuple, np.argwhere(~agrees)):
                row, *within = where
                near = (nudged[index][:, *within] for nudged in self._nudged_actions(answer, row))
                if answer.finite[row] and (continuous or not any(found[where] in n for n in near)):
                    yield f"{leaf.key} is {found[where]!s}, not {expected[where]!s}"

    def _close(self, leaf: Leaf, expected: np.ndarray, found: np.ndarray) -> np.ndarray:
        low, high = (b.astype(float).clip(-_UNBOUNDED, _UNBOUNDED) for b in (leaf.low, leaf.high))
        size = np.abs(expected)
        extent = np.where(high - low < _UNBOUNDED, high - low, np.maximum(size, 1))
        return np.abs(found - expected) <= self._tolerance * extent + 2 * np.spacing(size)

    def _nudged_actions(self, answer: _Answer, row: int) -> Iterator[Leaves]:
        """Batches of one row's actions, with each of the policy's outputs moved up or down."""
        actor, params = self._graph.actor, answer.params[row]
        step = self._tolerance * float(params.abs().max())
        allowed = answer.feed.get("mask")
        for columns in torch.arange(len(params)).split(_NUDGES_AT_ONCE):
            nudges = step * torch.nn.functional.one_hot(columns, len(params))
            nudged = params + torch.cat([nudges, -nudges])
            mask = None if allowed is None else torch.tensor(allowed[row]).repeat(len(nudged), 1)
            action, _ = actor.distribution(nudged, None, mask)
            yield [leaf.numpy() for leaf in actor.action_codec.decode(action)]
