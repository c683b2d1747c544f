"""The backbone as the policy, steered by soft tokens or tuned by LoRA."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.common.options import Natural, Widths
from rlkit.kernels.mlp import Activation
from rlkit.language.local import LocalBackbone
from rlkit.language.policies import choosing
from rlkit.xploit.text import Cue, Reply, TextPolicy

_GRADIENT_TOKENS = 2_048  # whose activations are held at once
_CACHED_SHARE = 0.05  # what a cached token takes of that


class SoftPlanPolicy(TextPolicy):
    """The backbone scores the admissible actions or, where there are none, writes the reply.

    The chat's last tokens, which open the assistant's turn, carry the plan: a linear map of the
    features and the plan is added to their embeddings. It starts at zero, so the untrained policy
    is the model itself. All before those tokens stays cached.

    Args:
        plan_tokens: How many tokens carry the plan.
        lora_rank: Above 0, an adapter of that rank learns too.
    """

    reads_chats = True

    def __init__(
        self,
        plan_tokens: Natural = 2,
        lora_rank: Natural = 0,
        hidden: Widths | None = None,
        activation: Activation | None = None,
    ) -> None:
        super().__init__()
        if not plan_tokens and not lora_rank:
            raise ConfigError("With plan_tokens=0 and lora_rank=0, nothing would learn. Raise one.")
        self.plan_tokens, self.lora_rank = plan_tokens, lora_rank

    def setup(self, context: Context) -> None:
        backbone = context.backbone
        if not backbone.can_score:
            raise ConfigError(
                f"SoftPlanPolicy needs the gradients of a whole local model, which {backbone} does "
                "not give. Use ChooserPolicy."
            )
        super().setup(context)
        if self.plan_tokens:
            self.steer = nn.Linear(context.feature_dim, self.plan_tokens * backbone.width)
            for parameter in self.steer.parameters():
                nn.init.zeros_(parameter)
        self.adapter = backbone.lora(self.lora_rank) if self.lora_rank else None

    def reply(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        replies: dict[int, Reply] = {}
        for rows, part in _by_kind(cue):
            own = None if noise is None else noise[rows]
            given = (self._choose if part.seen[0].choices else self._write)(part, own)
            replies |= dict(zip(rows, given, strict=True))
        return [replies[row] for row in range(len(cue.seen))]

    def score(self, cue: Cue, samples: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        order, scores = [], []
        for rows, part in _by_kind(cue):
            own = [samples[row].tolist() for row in rows]
            if part.seen[0].choices:
                found = choosing.score(self._chances(part), [sample[0] for sample in own])
                scores.append(torch.stack(found, 1))
            else:
                scores.append(self._rate(part, own))
            order += rows
        log_prob, entropy = torch.cat(scores)[np.argsort(order)].unbind(1)
        return log_prob.contiguous(), entropy.contiguous()

    @property
    def _backbone(self) -> LocalBackbone:
        return self.context.backbone

    def _choose(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        drawn = zip(cue.seen, choosing.draw(self._chances(cue), noise), strict=True)
        return [Reply(now.choices[number], [number], log_prob) for now, (number, log_prob) in drawn]

    def _write(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        contexts, plans = self._prompts(cue, cue.max_tokens)
        generations = self._backbone.generate(
            contexts,
            plans=plans,
            adapter=self.adapter,
            max_tokens=cue.max_tokens,
            temperature=0.0 if noise is None else cue.temperature,
            seeds=choosing.seeds_from(noise, len(contexts)),
        )
        return [Reply(g.text, g.ids, float(sum(g.log_probs))) for g in generations]

    def _chances(self, cue: Cue) -> Tensor:
        candidates = self._candidates(cue)
        counts = [len(own) for own in candidates]

        def score(contexts: Any, own: Any, plans: Tensor | None) -> Tensor:
            found = self._backbone.score(contexts, own, plans=plans, adapter=self.adapter)
            table = pad_sequence(found, batch_first=True)
            return nn.functional.pad(table, (0, max(counts) - table.shape[1]))

        lengths = [sum(map(len, own)) for own in candidates]
        logits = self._in_pieces(score, cue, candidates, lengths)
        return choosing.log_chances(logits, counts, cue.temperature)

    def _rate(self, cue: Cue, replies: list[list[int]]) -> Tensor:
        def rate(contexts: Any, own: Any, plans: Tensor | None) -> Tensor:
            how: Any = {"plans": plans, "adapter": self.adapter, "temperature": cue.temperature}
            return torch.stack(self._backbone.rate(contexts, own, **how), 1)

        return self._in_pieces(rate, cue, replies, list(map(len, replies)))

    def _candidates(self, cue: Cue) -> list[list[list[int]]]:
        """With the end of the turn, or a choice would always beat another that it begins."""
        tokens, end = self._backbone.tokens, self._backbone.end_token
        return [
            [[*tokens(choice), end][: cue.max_tokens] for choice in now.choices] for now in cue.seen
        ]

    def _prompts(self, cue: Cue, reserve: int) -> tuple[list[np.ndarray], Tensor | None]:
        """Each row's context, and the soft tokens that follow it."""
        chats = [self._backbone.encode(now.chat(), reserve=reserve).ids for now in cue.seen]
        if not (count := self.plan_tokens):
            return chats, None
        carriers = self._backbone.embed(np.concatenate([ids[-count:] for ids in chats]))
        carriers = carriers.reshape(len(chats), count, -1)
        # In the embeddings' own units, so that one learning rate suits all models.
        shifts = self.steer(cue.features).view_as(carriers) * carriers.std(2, keepdim=True)
        return [ids[:-count] for ids in chats], carriers + shifts

    def _in_pieces(
        self, run: Callable[..., Tensor], cue: Cue, replies: Sequence[Any], lengths: list[int]
    ) -> Tensor:
        """`run` on all rows. With too many activations, each piece runs again for its gradient."""
        contexts, plans = self._prompts(cue, cue.max_tokens)
        share = _CACHED_SHARE if self.adapter is None else 1
        held = np.cumsum([share * len(ids) + n for ids, n in zip(contexts, lengths, strict=True)])
        if held[-1] <= _GRADIENT_TOKENS or not torch.is_grad_enabled():
            return run(contexts, replies, plans)

        def piece(start: int, stop: int, plans: Tensor | None, _: Tensor) -> Tensor:
            with self._backbone.unserved():
                return run(contexts[start:stop], replies[start:stop], plans)

        edges = [0, *np.flatnonzero(np.diff(held // _GRADIENT_TOKENS)) + 1, len(contexts)]
        anchor = torch.zeros((), requires_grad=True)  # or an adapter alone would get no gradient
        return torch.cat(
            [
                checkpoint(
                    piece, a, b, plans if plans is None else plans[a:b], anchor, use_reentrant=True
                )
                for a, b in pairwise(edges)
            ]
        )


def _by_kind(cue: Cue) -> Iterator[tuple[list[int], Cue]]:
    """The rows with admissible actions, and then those without."""
    for listed in (True, False):
        if rows := [row for row, now in enumerate(cue.seen) if bool(now.choices) == listed]:
            yield rows, cue.take(rows)
