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
from rlkit.deploy.samples import Step
from rlkit.deploy.session import OnnxSession

_UNBOUNDED = 1e9
_NUDGES_AT_ONCE = 256


@dataclass(frozen=True)
class _Answer:
    """What the actor does for one batch."""

    feed: dict[str, np.ndarray]
    params: Tensor  # the policy's output, from which the distribution chose
    outputs: Leaves  # the action, then the next memory

    @property
    def finite(self) -> np.ndarray:
        """The rows that count: made-up observations may lie outside an encoder's domain."""
        return self.params.isfinite().all(1).numpy()


class Verifier:
    """Records the actor's answers at once, before tracing can touch the graph's state.

    A continuous action must agree to `tolerance` of its range. A choice must be equal, unless a
    change of `tolerance` of its size to the policy's output would make it so: a near-tie. Memory
    must agree to `tolerance` of its size. The file is given the actor's memory at each step, so
    that a near-tie does not make the two part ways.
    """

    def __init__(self, graph: PolicyGraph, trials: list[list[Step]], tolerance: float) -> None:
        self._graph, self._tolerance = graph, tolerance
        self._answers = [answer for steps in trials for answer in self._play(steps)]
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

    def _play(self, steps: list[Step]) -> Iterator[_Answer]:
        signature, memory = self._graph.signature, None
        for step in steps:
            answer = self._ask(signature.feed(*step, memory))
            memory = signature.memory_of(answer.outputs)
            self._check_shapes(memory, len(step.first))
            yield answer

    def _check_shapes(self, memory: dict[str, np.ndarray], rows: int) -> None:
        for name, shape in self._graph.signature.memory_shapes.items():
            if memory[name].shape != (rows, *shape) or memory[name].dtype != np.float32:
                raise ExportError(
                    f"The planner's memory {name!r} is {memory[name].dtype} of shape "
                    f"{memory[name].shape}, but must be float32 of shape {(rows, *shape)}. "
                    "Make its step and its memory_shapes agree."
                )

    def _ask(self, feed: dict[str, np.ndarray]) -> _Answer:
        params: list[Tensor] = []

        def record(_: Any, inputs: tuple[Tensor, ...]) -> None:
            params.append(inputs[0])

        try:
            with self._graph.actor.distribution.register_forward_pre_hook(record):
                outputs = self._graph(*map(torch.tensor, feed.values()))
        except Exception as error:
            rows = len(next(iter(feed.values())))
            raise ExportError(
                f"The actor cannot be exported, because on the CPU it fails on a batch of {rows}: "
                f"{error!r:.300}. Its modules must take any batch size, on any device."
            ) from error
        return _Answer(feed, params[0], [output.numpy() for output in outputs])

    def _mismatches(self, answer: _Answer, result: Leaves) -> Iterator[str]:
        signature, same_choices = self._graph.signature, answer.finite
        for index, leaf in enumerate(signature.action.leaves):
            expected, found = answer.outputs[index], result[index]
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
                same_choices[row] = False  # the memory holds the action, so it may differ too
        for index in range(len(signature.action.leaves), len(signature.outputs)):
            name = signature.outputs[index].name
            yield from self._memory_mismatches(
                name, answer.outputs[index], result[index], same_choices
            )

    def _memory_mismatches(
        self, name: str, expected: np.ndarray, found: np.ndarray, rows: np.ndarray
    ) -> Iterator[str]:
        if found.shape != expected.shape:
            yield f"{name} has shape {found.shape}, not {expected.shape}"
            return
        for ours, theirs in zip(expected[rows], found[rows], strict=True):
            margin = self._tolerance * np.abs(ours[np.isfinite(ours)]).max(initial=1)
            differs = ~np.isclose(theirs, ours, rtol=0, atol=margin, equal_nan=True)
            if differs.any():
                yield f"{name} holds {theirs[differs][0]!s}, not {ours[differs][0]!s}"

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
