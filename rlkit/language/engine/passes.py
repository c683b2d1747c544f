"""Runs one pass: pieces of contexts, and the tails of requests whose contexts are then whole."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlkit.kernels import RadixTree
from rlkit.language.engine import readout
from rlkit.language.engine.lora import Adapter
from rlkit.language.engine.requests import Generate, Request, Score
from rlkit.language.engine.runner import Runner
from rlkit.language.engine.segments import Segment

#: A request, the slots of its context, and its tail.
Ready = tuple[Request, np.ndarray, Segment]


def run_cached(
    runner: Runner,
    pieces: list[Segment],
    ready: Sequence[Ready],
    adapter: Adapter | None,
    differentiable: bool,
) -> None:
    if differentiable and pieces:  # apart, so that the graph holds only the tails
        with torch.no_grad():
            runner.forward(pieces, adapter)
        pieces = []
    with torch.set_grad_enabled(differentiable):
        segments, starts = _packed(pieces, ready)
        states = runner.forward(segments, adapter) if segments else runner.states[:0]
        _read(runner, ready, runner.states, states, starts)


def run_whole(runner: Runner, requests: Sequence[Request], adapter: Adapter | None) -> None:
    """Without the cache, so that gradients reach the contexts. A shared prefix still runs once."""
    tree, pieces, ready = RadixTree(), [], []
    for request in requests:
        known = tree.slots(request.context)
        fresh = len(tree) + np.arange(len(request.context) - len(known))
        tree.insert(request.context, slots := np.concatenate([known, fresh]))
        if len(fresh):
            pieces.append(Segment(known, request.context[len(known) :], fresh))
        ready.append((request, slots, tail := request.tail(slots)))
        request.reused, request.computed = len(request.context) - len(fresh), len(fresh) + len(tail)
    segments, starts = _packed(pieces, ready)
    states = runner.forward(segments, adapter, cached=False)
    _read(runner, ready, states, states, starts)


def _packed(
    pieces: list[Segment], ready: Sequence[Ready]
) -> tuple[list[Segment], dict[Segment, int]]:
    """The segments in the order of the row, and where each starts."""
    tails = sorted((tail for *_, tail in ready if len(tail)), key=lambda tail: tail.slots is None)
    segments = [*pieces, *tails]
    return segments, dict(zip(segments, np.cumsum([0, *map(len, segments)]).tolist(), strict=False))


def _read(
    runner: Runner,
    ready: Sequence[Ready],
    contexts: Tensor,
    states: Tensor,
    starts: dict[Segment, int],
) -> None:
    if not ready:
        return
    ends = contexts.index_select(0, runner.tensor(np.array([slots[-1] for _, slots, _ in ready])))
    table = torch.cat([ends, states])
    scored: dict[Score, np.ndarray] = {}
    drawn: dict[Generate, int] = {}
    for index, (request, slots, tail) in enumerate(ready):
        rows = np.append(index, len(ends) + starts.get(tail, 0) + np.arange(len(tail)))
        if isinstance(request, Score):
            scored[request] = rows[request.tree.rows]
        elif isinstance(request, Generate):
            drawn[request] = rows[-1]
        else:
            request.result = contexts.index_select(0, runner.tensor(slots)).float()
    if scored:
        wanted = runner.tensor(np.concatenate(list(scored.values())))
        readout.score(runner, list(scored), table.index_select(0, wanted))
    if drawn:
        readout.draw(runner, list(drawn), table[list(drawn.values())])
