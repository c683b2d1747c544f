"""Holds an exported file to the actor that it came from."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from rlkit.common.actions import UNBOUNDED
from rlkit.common.codec import Leaves
from rlkit.common.errors import ExportError
from rlkit.common.leaf import Leaf
from rlkit.deploy.answers import Answer
from rlkit.deploy.graph import PolicyGraph
from rlkit.deploy.policy import Run
from rlkit.kernels import references

_NUDGES_AT_ONCE = 256


class Verifier:
    """Compares a file's outputs with the actor's answers, and keeps the figures.

    A continuous action must agree to `tolerance` of its range. A choice must be equal, unless a
    change of `tolerance` of its size to the policy's output would make it so: a near-tie. Memory
    must agree to `tolerance` of its size. The file is given the actor's memory at each step, so
    that a near-tie does not make the two part ways.
    """

    def __init__(
        self, graph: PolicyGraph, tolerance: float, advice: str, narrowed: bool = False
    ) -> None:
        self._narrowed = narrowed  # then rounding grows with the range of all rows, not with one's
        self._graph, self._tolerance, self._advice = graph, tolerance, advice
        self._continuous = [leaf.dtype.kind == "f" for leaf in graph.signature.action.leaves]
        self.rows, self._equal_rows, self._error = 0, 0, 0.0
        self._usual_size = 0.0  # of the policy's outputs; in one row they may all be near 0

    @property
    def max_error(self) -> float | None:
        return self._error if any(self._continuous) else None

    @property
    def equal_share(self) -> float | None:
        return None if all(self._continuous) else self._equal_rows / self.rows

    def check(self, run: Run, answers: Sequence[Answer], again: Sequence[Answer] = ()) -> None:
        """Raises ExportError unless `run` gives what the actor gave.

        `again` holds some of the same rows in other batches, which count in no figure.
        """
        sizes = torch.cat([answer.params[answer.finite].abs().amax(1) for answer in answers])
        if not len(sizes):
            raise ExportError(
                "The policy's output is not finite, so there is nothing worth exporting. "
                "Its weights have diverged: export an earlier checkpoint."
            )
        self._usual_size = float(sizes.max() if self._narrowed else sizes.median())
        self._compare(run, answers)
        copy.copy(self)._compare(run, again)

    def check_share(self) -> None:
        """Also limits the choices that differ, as a wide tolerance makes most of them near-ties."""
        if self.equal_share is not None and self.equal_share < 1 - self._tolerance:
            raise self._failure(f"only {self.equal_share:.1%} of the actions are equal")

    def _compare(self, run: Run, answers: Sequence[Answer]) -> None:
        for answer in answers:
            with references("the policy is being exported"), torch.no_grad():
                mismatch = next(self._mismatches(answer, run(answer.feed)), None)
            if mismatch:
                raise self._failure(f"in a batch of {len(answer.params)}, {mismatch}")

    def _failure(self, finding: str) -> ExportError:
        return ExportError(
            "The exported graph does not act as the actor does, to a tolerance of "
            f"{self._tolerance:g}: {finding}. {self._advice}"
        )

    def _mismatches(self, answer: Answer, result: Leaves) -> Iterator[str]:
        signature, counted, same_choices = self._graph.signature, answer.finite, answer.finite
        for index, leaf in enumerate(signature.action.leaves):
            expected, found = answer.outputs[index], result[index]
            if found.shape != expected.shape or found.dtype.kind != expected.dtype.kind:
                yield f"{leaf.key} is {found.dtype} of shape {found.shape}, which is not {leaf}"
            continuous = self._continuous[index]
            agrees = (
                self._close(leaf, expected, found, counted) if continuous else found == expected
            )
            for where in map(tuple, np.argwhere(~agrees)):
                row, *within = where
                near = (nudged[index][:, *within] for nudged in self._nudged_actions(answer, row))
                if counted[row] and (continuous or not any(found[where] in n for n in near)):
                    yield f"{leaf.key} is {found[where]!s}, not {expected[where]!s}"
                same_choices[row] = False  # the memory holds the action, so it may differ too
        self.rows += int(counted.sum())
        self._equal_rows += int(same_choices.sum())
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
        for ours, theirs in zip(expected[rows], found[rows], strict=True):
            margin = self._tolerance * np.abs(ours[np.isfinite(ours)]).max(initial=1)
            differs = ~np.isclose(theirs, ours, rtol=0, atol=margin, equal_nan=True)
            if differs.any():
                yield f"{name} holds {theirs[differs][0]!s}, not {ours[differs][0]!s}"

    def _close(
        self, leaf: Leaf, expected: np.ndarray, found: np.ndarray, counted: np.ndarray
    ) -> np.ndarray:
        low, high = (b.astype(float).clip(-UNBOUNDED, UNBOUNDED) for b in (leaf.low, leaf.high))
        size, error = np.abs(expected), np.abs(found - expected)
        extent = np.where((low > -UNBOUNDED) & (high < UNBOUNDED), high - low, np.maximum(size, 1))
        shares = error / np.where(extent > 0, extent, 1)
        self._error = float(shares[counted].max(initial=self._error))
        return error <= self._tolerance * extent + 2 * np.spacing(size)

    def _nudged_actions(self, answer: Answer, row: int) -> Iterator[Leaves]:
        """Batches of one row's actions, with each of the policy's outputs moved up or down."""
        actor, params = self._graph.actor, answer.params[row]
        step = self._tolerance * max(float(params.abs().max()), self._usual_size)
        for columns in torch.arange(len(params)).split(_NUDGES_AT_ONCE):
            nudges = step * torch.nn.functional.one_hot(columns, len(params))
            nudged = params + torch.cat([nudges, -nudges])
            noise, mask = (
                torch.tensor(answer.feed[name][row]).repeat(len(nudged), 1)
                if name in answer.feed
                else None
                for name in ("noise", "mask")
            )
            action, _ = actor.distribution(nudged, noise, mask)
            yield [leaf.numpy() for leaf in actor.action_codec.decode(action)]
