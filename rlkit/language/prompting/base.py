"""What agents that only prompt have in common."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch
from torch import Tensor

from rlkit.agent import Agent, Slot
from rlkit.agent.core.speaking import SPEAKING
from rlkit.common.dialogue import Chat, Message, Situation, is_dialogue
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.common.internal import internal
from rlkit.common.module import Context
from rlkit.xploit.storage.rollout import RolloutStorage
from rlkit.xploit.text import Cue, TextEncoder, TextPolicy
from rlkit.xplore.distribution import TextDistribution


class NoEncoder(TextEncoder):
    """For a policy that reads the text itself."""

    def setup(self, context: Context) -> None:
        self.feature_dim = 0

    def read(self, seen: Sequence[Situation]) -> Tensor:
        return torch.zeros(len(seen), 0, device=self.context.device)


class PromptedPolicy(TextPolicy):
    """Has no weights. A local backbone scores what a remote one has to write out."""

    learns = False

    def setup(self, context: Context) -> None:
        self.can_score = context.backbone.can_score

    @property
    def backbone(self) -> Any:
        return self.context.backbone

    def chat(self, now: Situation, *, rules: str = "", request: str = "") -> list[Message]:
        """The situation, with `rules` after the task and `request` after the observation."""
        system, *turns, last = now.chat(list_choices=not self.can_score)
        return [_extended(system, rules), *turns, _extended(last, request)]

    @internal
    def likelihoods(
        self, chats: Sequence[Chat], starts: Sequence[str], endings: Sequence[Sequence[str]]
    ) -> list[Tensor]:
        """For each chat, the log-probability of each ending of a reply that has this start."""
        model, contexts, candidates = self.backbone, [], []
        for chat, start, own in zip(chats, starts, endings, strict=True):
            opening = model.tokens(start)
            candidates.append([[*model.tokens(ending), model.end_token] for ending in own])
            reserve = len(opening) + max(map(len, candidates[-1]))
            contexts.append([*model.encode(chat, reserve=reserve).ids.tolist(), *opening])
        return model.score(contexts, candidates)

    @internal
    def likeliest_actions(
        self, cue: Cue, chats: Sequence[Chat], thoughts: Sequence[str]
    ) -> list[str]:
        """The admissible action that follows best on each thought."""
        starts = [f"Thought: {thought}\nAction:" for thought in thoughts]
        endings = [[f" {choice}" for choice in now.choices] for now in cue.seen]
        scores = self.likelihoods(chats, starts, endings)
        return [now.choices[int(own.argmax())] for now, own in zip(cue.seen, scores, strict=True)]


class PromptedAgent(Agent):
    """It evaluates, acts and saves as any agent does. A subclass adds its "policy" slot."""

    for_text = True
    learns = False
    slots = SPEAKING | {
        "encoder": Slot(NoEncoder),
        "distribution": Slot(TextDistribution),
        "storage": Slot(RolloutStorage),
    }

    def check_options(self) -> None:
        name = type(self).__name__
        if not is_dialogue(self._envs.obs):
            raise SpaceError(
                f"{name} plays text tasks, but {self._envs.name} has {self._envs.obs}. Use an env "
                "such as text/alfworld."
            )
        if self._explicit:
            raise ConfigError(f"{name} does not train, so {min(self._explicit)} would be ignored.")

    def setup(self) -> None:
        """There is nothing to optimise."""

    def check_modules(self) -> NoReturn:
        raise ConfigError(
            f"{type(self).__name__} learns nothing. Call eval(), or run `rlkit eval AGENT ENV`."
        )

    def estimate_value(self, obs: Any, mask: Tensor | None) -> NoReturn:
        raise ConfigError(f"{type(self).__name__} has no critic.")


def _extended(message: Message, more: str) -> Message:
    return message._replace(content=f"{message.content}\n\n{more}") if more else message
