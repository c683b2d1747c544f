"""Tree of Thoughts (Yao et al. 2023), with its breadth-first search."""

import re
from collections.abc import Sequence

import numpy as np
import torch

from rlkit.agent import Slot
from rlkit.common.dialogue import Message, Situation
from rlkit.common.options import Count
from rlkit.common.replies import action_in
from rlkit.common.seeding import derive_seed
from rlkit.language.policies.choosing import seeds_from
from rlkit.language.prompting.base import PromptedAgent, PromptedPolicy
from rlkit.language.prompting.react import thought_in
from rlkit.xploit.text import Cue, Reply

#: The thoughts from the root to a node.
Path = tuple[str, ...]
_VERDICTS = {"sure": 1.0, "likely": 0.5, "impossible": 0.0}
_VERDICT = re.compile(rf"\W*({'|'.join(_VERDICTS)})\b")
_THINK = "Write the next step of reasoning, in one sentence. Do not act yet."
_JUDGE = "Will this reasoning solve the task? Say one word: sure, likely or impossible."
_ACT = "Now write 'Action:' and your action."


class TreeOfThoughtsPolicy(PromptedPolicy):
    """Searches over thoughts before each action. It never looks ahead in the env.

    Args:
        depth: The thoughts on a path.
        branches: How many are sampled after each path.
        breadth: How many paths the model's own verdicts keep at each depth.
        thought_tokens: The most tokens in a thought.
    """

    def __init__(
        self,
        depth: Count = 2,
        branches: Count = 3,
        breadth: Count = 2,
        thought_tokens: Count = 48,
    ) -> None:
        super().__init__()
        self.depth, self.branches, self.breadth = depth, branches, breadth
        self.thought_tokens = thought_tokens

    def reply(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        seeds = seeds_from(noise, len(cue.seen))
        kept: list[list[Path]] = [[()] for _ in cue.seen]
        for _ in range(self.depth):
            nodes = self._expand(cue, kept, seeds)
            values = self._judge([self._asking(cue.seen[row], path, _JUDGE) for row, path in nodes])
            ranked = [nodes[number] for number in np.argsort(np.negative(values), kind="stable")]
            kept = [[p for r, p in ranked if r == row][: self.breadth] for row in range(len(kept))]
        best = [paths[0] for paths in kept]
        return [
            Reply(f"Thought: {' '.join(path)}\nAction: {action}")
            for path, action in zip(best, self._act(cue, best), strict=True)
        ]

    def _expand(self, cue: Cue, kept: list[list[Path]], seeds: list[int]) -> list[tuple[int, Path]]:
        """Each row's distinct paths of one more thought."""
        parents = [(r, p) for r, own in enumerate(kept) for p in own for _ in range(self.branches)]
        thoughts = self.backbone.complete(
            [self._asking(cue.seen[row], path, _THINK) for row, path in parents],
            max_tokens=self.thought_tokens,
            temperature=cue.temperature,
            seeds=[
                derive_seed(seeds[row], "thought", len(own[0]), number) % 2**31
                for row, own in enumerate(kept)
                for number in range(len(own) * self.branches)
            ],
        )
        lines = [" ".join(thought_in(thought).split()) for thought in thoughts]
        pairs = zip(parents, lines, strict=True)
        return list(dict.fromkeys((row, (*path, line)) for (row, path), line in pairs))

    def _judge(self, chats: list[list[Message]]) -> list[float]:
        """The expected verdict. A reply that starts with none counts as impossible."""
        if self.can_score:
            scores = self.likelihoods(chats, [""] * len(chats), [list(_VERDICTS)] * len(chats))
            chances = torch.stack(scores).softmax(1).cpu().numpy()
            return (chances @ list(_VERDICTS.values())).tolist()
        said = [_VERDICT.match(t.lower()) for t in self.backbone.complete(chats, max_tokens=8)]
        return [_VERDICTS[word[1]] if word else 0.0 for word in said]

    def _act(self, cue: Cue, paths: Sequence[Path]) -> list[str]:
        scored = [row for row, now in enumerate(cue.seen) if now.choices and self.can_score]
        written = [row for row in range(len(paths)) if row not in scored]
        actions: dict[int, str] = {}
        if scored:
            chats = [self.chat(cue.seen[row]) for row in scored]
            thoughts = [" ".join(paths[row]) for row in scored]
            chosen = self.likeliest_actions(cue.take(scored), chats, thoughts)
            actions |= dict(zip(scored, chosen, strict=True))
        if written:
            chats = [self._asking(cue.seen[row], paths[row], _ACT) for row in written]
            texts = self.backbone.complete(chats, max_tokens=cue.max_tokens)
            actions |= dict(zip(written, map(action_in, texts), strict=True))
        return [actions[row] for row in range(len(paths))]

    def _asking(self, now: Situation, path: Path, request: str) -> list[Message]:
        so_far = ["Reasoning so far:", *path] if path else []
        return self.chat(now, request="\n".join([*so_far, request]))


class TreeOfThoughts(PromptedAgent):
    """Samples several lines of reasoning, judges them, and acts on the best."""

    slots = PromptedAgent.slots | {"policy": Slot(TreeOfThoughtsPolicy)}
