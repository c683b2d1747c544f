"""Encoders of text tasks. Both read the end of the task and the latest observation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from rlkit.common.dialogue import Situation
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Count
from rlkit.language.local import LocalBackbone
from rlkit.language.words import WORDS, padded, word_numbers
from rlkit.xploit.text import TextEncoder

_HEADS = 8


class _Pooling(nn.Module):
    """From a vector for each token to one for the text: attention with learned queries."""

    def __init__(self, width: int, feature_dim: int) -> None:
        super().__init__()
        self.attention, self.out = nn.Linear(width, _HEADS), nn.Linear(_HEADS * width, feature_dim)

    def forward(self, tokens: Tensor, filled: Tensor) -> Tensor:
        logits = self.attention(tokens).masked_fill(~filled.unsqueeze(2), -1e9)
        pooled = logits.softmax(1).transpose(1, 2) @ tokens
        return layer_norm(self.out(pooled.flatten(1)), [self.out.out_features]).tanh()


class BackboneEncoder(TextEncoder):
    """Learns where to look among the hidden states of a local backbone, which stays frozen.

    The states come from the backbone's cache, so an update runs no pass for a chat that it holds.

    Args:
        feature_dim: The width of the features.
        width: Each token's state is projected to this width.
        task_tokens, observation_tokens: How many of the last tokens of each it looks at.
    """

    def __init__(
        self,
        feature_dim: Count = 128,
        width: Count = 64,
        task_tokens: Count = 32,
        observation_tokens: Count = 256,
    ) -> None:
        super().__init__()
        self.feature_dim, self.width = feature_dim, width
        self.task_tokens, self.observation_tokens = task_tokens, observation_tokens

    def setup(self, context: Context) -> None:
        if not isinstance(context.backbone, LocalBackbone):
            raise ConfigError(
                f"BackboneEncoder reads a model's hidden states, which "
                f"{type(context.backbone).__name__} does not give. Use WordsEncoder."
            )
        self.project = nn.Linear(context.backbone.width, self.width)
        self.pool = _Pooling(self.width, self.feature_dim)

    def read(self, seen: Sequence[Situation]) -> Tensor:
        backbone: Any = self.context.backbone
        chats = [backbone.encode(now.chat()) for now in seen]
        places = [self._places(chat.spans) for chat in chats]
        contexts = [chat.ids[: own[-1] + 1] for chat, own in zip(chats, places, strict=True)]
        states = [s[own] for s, own in zip(backbone.states(contexts), places, strict=True)]
        tokens = self.project(layer_norm(torch.cat(states), [backbone.width])).relu()
        rows = np.split(
            np.arange(len(tokens)), np.cumsum([len(own) for own in places[:-1]], dtype=int)
        )
        index, filled = padded(rows, self.context.device)
        return self.pool(tokens[index], filled)

    def _places(self, spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """With the token after each text, which an empty one has too."""
        ends = (spans[0], self.task_tokens), (spans[-1], self.observation_tokens)
        return np.concatenate([np.arange(max(a, b - most), b + 1) for (a, b), most in ends])


class WordsEncoder(TextEncoder):
    """Learns from the words alone: embeddings, a convolution over them, and attention.

    Args:
        feature_dim: The width of the features.
        width: That of a word's embedding.
        task_words, observation_words: How many of the last words of each it looks at.
    """

    def __init__(
        self,
        feature_dim: Count = 128,
        width: Count = 32,
        task_words: Count = 32,
        observation_words: Count = 256,
    ) -> None:
        super().__init__()
        self.feature_dim, self.width = feature_dim, width
        self.task_words, self.observation_words = task_words, observation_words

    def setup(self, context: Context) -> None:
        self.embed = nn.Embedding(WORDS, self.width)
        self.phrases = nn.Conv1d(self.width, self.width, kernel_size=7, padding=3)
        self.pool = _Pooling(self.width, self.feature_dim)

    def read(self, seen: Sequence[Situation]) -> Tensor:
        rows = [
            np.append(
                word_numbers(now.task)[-self.task_words :],
                word_numbers(now.observation)[-self.observation_words :],
            )
            for now in seen
        ]
        numbers, filled = padded(rows, self.context.device)
        words = self.embed(numbers) * filled.unsqueeze(2)
        return self.pool(self.phrases(words.transpose(1, 2)).transpose(1, 2).relu(), filled)
