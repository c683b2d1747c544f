"""A small head that learns to choose, for backbones that give no gradients."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from rlkit.common.dialogue import Situation
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.network import to_tensor
from rlkit.common.options import Count, Widths
from rlkit.common.prose import to_bytes, to_text
from rlkit.common.replies import action_in, match_choice
from rlkit.common.seeding import derive_seed
from rlkit.kernels.mlp import Activation
from rlkit.language.local import LocalBackbone
from rlkit.language.policies import choosing
from rlkit.language.tasks.base import InvalidActionError, wanted_action
from rlkit.language.words import WORDS, padded, word_numbers
from rlkit.xploit.text import Cue, Reply, TextPolicy

#: Each candidate's text, and how many times the backbone proposed it.
Votes = dict[str, int]
_PROPOSALS = 4
_CLUES = 3  # log votes, and the share of its words in the task and in the observation
_LEAST_BYTES = 16  # of each proposal that a sample must hold


class ChooserPolicy(TextPolicy):
    """Scores each candidate's words against the features and the plan.

    Untrained, it takes a proposal as often as the backbone made it.

    Args:
        proposals: How many replies the backbone writes each turn, as the candidates. Left out, that
            is 4, but with a local backbone a task's admissible actions are all candidates.
        width: That of a word's embedding.
    """

    def __init__(
        self,
        proposals: Count | None = None,
        width: Count = 32,
        hidden: Widths | None = None,
        activation: Activation | None = None,
    ) -> None:
        super().__init__()
        self.proposals, self.width = proposals or _PROPOSALS, width

    def setup(self, context: Context) -> None:
        super().setup(context)
        local = isinstance(context.backbone, LocalBackbone)
        self._always_asks = self.config["proposals"] is not None or not local
        # A sample is the choice, and then the votes, length and bytes of each proposal.
        self._room = (context.action.width - 1) // self.proposals - 2
        if self._room < _LEAST_BYTES:
            most = (context.action.width - 1) // (_LEAST_BYTES + 2)
            raise ConfigError(f"proposals={self.proposals} is too many here. The most is {most}.")
        # Finding it may make an env. The key changes if another agent takes this policy.
        self._understanding = lru_cache(1)(lambda env_method: env_method("understand"))
        self.embed = nn.Embedding(WORDS, self.width)
        nn.init.normal_(self.embed.weight, std=2 / math.sqrt(self.width))
        self.actor = self.head(self.width + _CLUES).orthogonal(last_gain=0.01)

    def reply(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        proposed = self._propose(cue, choosing.seeds_from(noise, len(cue.seen)))
        kept = [self._to_sample(votes) for votes in proposed]
        drawn = choosing.draw(self._chances(cue, kept), noise)
        return [
            Reply(list(votes or now.choices)[number], [number, *rest], log_prob)
            for now, votes, rest, (number, log_prob) in zip(
                cue.seen, proposed, kept, drawn, strict=True
            )
        ]

    def score(self, cue: Cue, samples: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        chances = self._chances(cue, [sample[1:].tolist() for sample in samples])
        return choosing.score(chances, [int(sample[0]) for sample in samples])

    def _propose(self, cue: Cue, seeds: list[int]) -> list[Votes]:
        """Empty where the admissible actions are the candidates, as when no proposal is one."""
        asked = [row for row, now in enumerate(cue.seen) if self._always_asks or not now.choices]
        proposed: list[Votes] = [{} for _ in cue.seen]
        if not asked:
            return proposed
        calls = [(row, number) for row in asked for number in range(self.proposals)]
        replies = self.context.backbone.complete(
            [cue.seen[row].chat(list_choices=True) for row, _ in calls],
            max_tokens=cue.max_tokens,
            temperature=cue.temperature,
            seeds=[derive_seed(seeds[row], "proposal", number) % 2**31 for row, number in calls],
        )
        understand = self._understanding(self.context.env_method)
        for (row, _), reply in zip(calls, replies, strict=True):
            if (named := _read(reply, cue.seen[row].choices, understand)) is not None:
                proposed[row][named] = proposed[row].get(named, 0) + 1
            else:
                self.context.backbone.usage.unusable_proposals += 1
        for (row, _), reply in zip(calls, replies, strict=True):
            if not proposed[row] and not cue.seen[row].choices:  # the env will say what it lacks
                proposed[row] = {action_in(reply): 1}
        return proposed

    def _to_sample(self, votes: Votes) -> list[int]:
        """The head sees only the start of a long proposal, when it acts and when it learns."""
        starts = [to_bytes(text)[: self._room] for text in votes]
        parts = zip(votes.values(), starts, strict=True)
        return [number for count, data in parts for number in (count, len(data), *data)]

    def _chances(self, cue: Cue, samples: Sequence[list[int]]) -> Tensor:
        candidates = [
            _from_sample(sample) or [(choice, 1) for choice in now.choices]
            for now, sample in zip(cue.seen, samples, strict=True)
        ]
        texts = dict.fromkeys(text for own in candidates for text, _ in own)
        place = {text: number for number, text in enumerate(texts)}
        device, shape = self.context.device, (len(candidates), max(map(len, candidates)))
        index, clues = np.zeros(shape, np.int64), np.zeros((*shape, _CLUES), np.float32)
        for row, (now, own) in enumerate(zip(cue.seen, candidates, strict=True)):
            index[row, : len(own)] = [place[text] for text, _ in own]
            clues[row, : len(own)] = [_clues(now, *candidate) for candidate in own]
        numbers, filled = padded([word_numbers(text) for text in texts], device)
        words = self.embed(numbers) * filled.unsqueeze(2)
        meanings = words.sum(1) / filled.sum(1, keepdim=True).clamp(min=1).sqrt()
        keys = torch.cat([meanings[to_tensor(index, device)], to_tensor(clues, device)], 2)
        logits = (keys @ self.actor(cue.features).unsqueeze(2)).squeeze(2) + keys[..., -_CLUES]
        return choosing.log_chances(logits, list(map(len, candidates)), cue.temperature)


def _read(reply: str, choices: Sequence[str], understand: Callable[..., str] | None) -> str | None:
    """The action as the env would take it, or None if the env would not."""
    try:
        action = wanted_action(reply, choices)
        if not choices:
            return action
        return understand(action, choices) if understand else match_choice(action, choices)
    except InvalidActionError:
        return None
    except ConfigError:  # a loaded agent may have no env to ask
        return match_choice(action, choices)


def _from_sample(sample: list[int]) -> list[tuple[str, int]]:
    found = []
    while sample:
        votes, length, *sample = sample
        found.append((to_text(bytes(sample[:length])), votes))
        sample = sample[length:]
    return found


def _clues(now: Situation, text: str, votes: int) -> tuple[float, float, float]:
    words = _words(text)
    in_task, in_sight = (len(words & _words(part)) for part in (now.task, now.observation))
    return math.log(votes), in_task / max(len(words), 1), in_sight / max(len(words), 1)


@lru_cache(maxsize=16_384)
def _words(text: str) -> frozenset[int]:
    return frozenset(word_numbers(text).tolist())
