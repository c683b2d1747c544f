"""Runs an actor on a text task, one turn at a time."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from rlkit.common.codec import Leaves
from rlkit.common.dialogue import situations
from rlkit.common.network import to_tensor
from rlkit.common.replies import fitted
from rlkit.xploit.actor import Actor
from rlkit.xploit.memory import Memory, Rows
from rlkit.xploit.pilot import Pilot
from rlkit.xploit.text import Reply


def pilot_for(actor: Actor, memory: Memory | None = None) -> Pilot:
    return (TextPilot if actor.policy.for_text else Pilot)(actor, memory)


class TextPilot(Pilot):
    """An observation with no text stands for an env that rests. It costs no tokens."""

    @torch.no_grad()
    def act(
        self,
        obs: Leaves,
        noise: np.ndarray | None,
        mask: np.ndarray | None,
        first: Any,
        rows: Rows | None = None,
        instead: Leaves | None = None,
    ) -> tuple[Leaves, np.ndarray, np.ndarray]:
        actor: Any = self._actor
        seen, memory = situations(actor.obs_codec.unflatten(obs)), self.memory
        rows = slice(None) if rows is None else rows
        live = [row for row, now in enumerate(seen) if now.task or now.observation]
        features = np.zeros((len(seen), actor.encoder.feature_dim), np.float32)
        if live:
            backbone = actor.encoder.context.backbone
            with backbone.unserved() if actor.policy.reads_chats else nullcontext():
                features[live] = actor.encoder.read([seen[row] for row in live]).cpu().numpy()
        if memory is not None:
            self._follow_weights()
            features, state = self._with_plan(features, memory.read(rows, first))
        self.features, replies = features, [Reply("")] * len(seen)
        if live:
            cue = actor.cue(seen, to_tensor(features, actor.device)).take(live)
            given = actor.policy.reply(cue, None if noise is None else noise[live, 0])
            for row, reply in zip(live, given, strict=True):
                replies[row] = reply
        texts, samples, log_probs = zip(*replies, strict=True)
        codec = actor.action_codec
        action = codec.batch([fitted(text, codec.width) for text in texts], len(texts))
        if memory is not None:
            memory.write(rows, {**state, "action": actor.action_features(action)})
        return action, actor.distribution.pack(samples), np.array(log_probs, np.float32)
