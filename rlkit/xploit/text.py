"""What the encoders and policies of text tasks are. rlkit.language has the built-in ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, NoReturn

import numpy as np
from torch import Tensor

from rlkit.common.codec import Tree
from rlkit.common.dialogue import Situation, situations
from rlkit.common.errors import ConfigError
from rlkit.common.module import Context
from rlkit.xploit.encoder import Encoder
from rlkit.xploit.policy import ActorCritic

__all__ = ["Cue", "Reply", "TextEncoder", "TextPolicy"]


class TextEncoder(Encoder):
    """Maps situations to features. A subclass sets `feature_dim` in `setup`, and gives `read`."""

    for_text = True

    def read(self, seen: Sequence[Situation]) -> Tensor:
        raise NotImplementedError

    def forward(self, obs: Tree) -> Tensor:
        with self.context.backbone.unserved():
            return self.read(situations(obs))

    def _measure(self, context: Context) -> int:
        return self.feature_dim


@dataclass(frozen=True)
class Cue:
    """All that a text policy replies from. It stands where a distribution's parameters would."""

    policy: "TextPolicy"
    features: Tensor  # the encoder's, and then the plan
    seen: Sequence[Situation]
    temperature: float
    max_tokens: int

    def take(self, rows: Sequence[int]) -> "Cue":
        return replace(self, features=self.features[list(rows)], seen=[self.seen[r] for r in rows])


class Reply(NamedTuple):
    """`sample` is what `score` needs of it: whole numbers, no more than an action has bytes."""

    text: str
    sample: Sequence[int] = ()
    log_prob: float = 0.0


class TextPolicy(ActorCritic):
    """Replies to situations, and has a critic of the features. A subclass gives the next two."""

    for_text = True
    linear_after_deep = False
    #: Whether the backbone reads each chat for it, so that an encoder's reading is not served too.
    reads_chats: ClassVar[bool] = False
    learns: ClassVar[bool] = True  # False for one with no `score` and no critic

    def setup(self, context: Context) -> None:
        self.critic = self.new_critic()

    def reply(self, cue: Cue, noise: np.ndarray | None) -> list[Reply]:
        """One for each row. `noise` (B,) is uniform in [0, 1); without it, give the likeliest."""
        raise NotImplementedError

    def score(self, cue: Cue, samples: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The log-probability of each row's sample, and the entropy of its replies, both (B,)."""
        raise NotImplementedError

    def forward(self, features: Tensor) -> NoReturn:
        raise ConfigError(
            f"{type(self).__name__} needs the text as well as the features. In an update, call "
            "self.actor.params(batch.obs, features)."
        )

    def kernel(self) -> None:
        return None
