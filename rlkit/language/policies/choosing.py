"""Drawing and scoring one of each row's candidates, of which rows have different numbers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlkit.xploit.actor import check_finite

_ABSENT = -1e9


def log_chances(logits: Tensor, counts: Sequence[int], temperature: float) -> Tensor:
    """The softmax in logs of the first `counts` logits of each row."""
    absent = torch.arange(logits.shape[1]) >= torch.tensor(counts).unsqueeze(1)
    return (logits / temperature).masked_fill(absent.to(logits.device), _ABSENT).log_softmax(1)


def draw(chances: Tensor, noise: np.ndarray | None) -> list[tuple[int, float]]:
    """For each row of `log_chances`, a candidate's number and its log-probability."""
    table = chances.cpu().numpy()
    check_finite(table)
    if noise is None:
        chosen = table.argmax(1)
    else:
        sums = np.exp(table, dtype=np.float64).cumsum(1)
        chosen = (sums <= noise[:, None] * sums[:, -1:]).sum(1)
    return [(int(number), float(row[number])) for number, row in zip(chosen, table, strict=True)]


def score(chances: Tensor, chosen: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The log-probabilities of the chosen candidates, and the entropies."""
    index = torch.tensor(chosen, device=chances.device).unsqueeze(1)
    return chances.gather(1, index).squeeze(1), -(chances.exp() * chances).sum(1)


def seeds_from(noise: np.ndarray | None, rows: int) -> list[int]:
    """For a backbone's own sampling. They are all 0 without noise."""
    return [0] * rows if noise is None else (noise.astype(np.float64) * 2**24).astype(int).tolist()
