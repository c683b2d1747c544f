"""The distribution over replies in a text task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.noise import Noise
from rlkit.common.options import Count, Positive
from rlkit.xplore.distribution.base import Stochastic

_PADDING = -1
_BYTES_A_TOKEN = 4


class TextDistribution(Stochastic):
    """How a text policy samples, and how its samples are kept as policy actions.

    Args:
        temperature: Divides the logits of tokens, and those of choices.
        max_tokens: The most tokens in a reply that the model writes. Left out, a quarter of the
            bytes that the task takes.
    """

    for_text = True

    def __init__(self, temperature: Positive = 1.0, max_tokens: Count | None = None) -> None:
        super().__init__()
        self.temperature = temperature

    def setup(self, context: Context) -> None:
        self.require("Prose")
        usual = max(context.action.width // _BYTES_A_TOKEN, 1)
        self.max_tokens = self.inherited["max_tokens"] = self.config["max_tokens"] or usual
        if self.max_tokens >= context.action.width:
            raise ConfigError(
                f"max_tokens={self.max_tokens} is more than the task takes, as its actions are "
                f"{context.action}. Keep it below {context.action.width}."
            )
        self.head_dim, self.noise_columns = 0, [Noise("uniform", 1)]

    def pack(self, samples: Sequence[Sequence[int]]) -> np.ndarray:
        """Policy actions. A float32 holds any token's id exactly."""
        packed = np.full((len(samples), self.context.action.width), _PADDING, np.float32)
        for row, sample in zip(packed, samples, strict=True):
            row[: len(sample)] = sample
        return packed

    def score(self, params: Any, action: Tensor, mask: Tensor | None = None) -> Sequence[Tensor]:
        samples = [row[row != _PADDING].astype(np.int64) for row in action.cpu().numpy()]
        with self.context.backbone.unserved():
            return params.policy.score(params, samples)
