"""From final states to scores and drawn tokens. The LM head sees only the rows that need it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlkit.common.errors import BackboneError
from rlkit.language.engine.requests import Generate, Score
from rlkit.language.engine.runner import Runner

_ROWS = 128  # whose logits are held at once


def score(runner: Runner, requests: Sequence[Score], states: Tensor) -> None:
    """Sets each result to (log-probabilities, entropies). `states` are the trees' rows in turn."""
    rows = [len(request.tree.rows) for request in requests]
    counts = [len(request.candidates) for request in requests]
    starts = np.cumsum([[0, 0, 0], *zip(rows, [0] * len(rows), counts, strict=True)], axis=0)
    picks = np.hstack([r.tree.picks + starts[i, :, None] for i, r in enumerate(requests)])
    temperatures = np.repeat([request.temperature for request in requests], rows)[:, None]
    sums = torch.zeros(2, sum(counts), dtype=torch.float32, device=states.device)
    for start in range(0, len(states), _ROWS):
        part = slice(start, start + _ROWS)
        logits = runner.logits(states[part])
        if (temperatures[part] != 1).any():
            logits = logits / runner.tensor(temperatures[part]).float()
        log_probs = logits.log_softmax(-1)
        row, token, owner = runner.tensor(
            picks[:, (part.start <= picks[0]) & (picks[0] < part.stop)]
        )
        picked = log_probs[row - start, token]
        if any(request.entropy for request in requests):
            entropy = -(log_probs.exp() * log_probs).sum(-1)[row - start]
        else:
            entropy = torch.zeros_like(picked)
        sums = sums.index_add(1, owner, torch.stack([picked, entropy]))
    found = zip(sums[0].split(counts), sums[1].split(counts), strict=True)
    for request, result in zip(requests, found, strict=True):
        request.result = result


def draw(runner: Runner, requests: Sequence[Generate], states: Tensor) -> None:
    """Adds one token to each request."""
    for start in range(0, len(states), _ROWS):
        part = slice(start, start + _ROWS)
        for request, logits in zip(requests[part], runner.logits(states[part]), strict=True):
            token, log_prob = _drawn(request, logits)
            if np.isfinite(log_prob):
                request.add(token, log_prob)
            else:
                request.error = BackboneError(
                    "The model's logits are not finite, so no token can be drawn. If a plan or an "
                    "adapter is being learned, lower lr. In float16, try bfloat16."
                )


def _drawn(request: Generate, logits: Tensor) -> tuple[int, float]:
    if not request.temperature:
        token = int(logits.argmax())
        return token, float(logits.log_softmax(-1)[token])
    log_probs = (logits / request.temperature).log_softmax(-1)
    if request.top_p < 1:
        ranked, order = log_probs.exp().sort(descending=True, stable=True)
        beyond = order[ranked.cumsum(0) - ranked >= request.top_p]
        log_probs = log_probs.index_fill(0, beyond, -torch.inf).log_softmax(-1)
    # A race of exponentials. Unlike a search of the running sum, rounding hardly ever changes it.
    waits = request.rng.standard_exponential(len(logits), np.float32).clip(1e-30)
    token = int((log_probs - torch.as_tensor(waits, device=logits.device).log()).argmax())
    return token, float(log_probs[token])
