"""What the policies and distributions of text tasks have in common."""

from typing import Any

import numpy as np
import torch

from rlkit.common.dialogue import situations
from rlkit.testing.compare import CLOSE, expect_same
from rlkit.testing.contracts import networks
from rlkit.testing.contracts.networks import ROWS, normal
from rlkit.testing.report import InapplicableError
from rlkit.testing.subject import Subject


def for_numbers(subject: Subject) -> tuple[Any, Any]:
    """The agent and the target, for a clause about tensors of parameters."""
    if subject.for_text:
        raise InapplicableError("it works on text")
    return networks.acting(subject)


@torch.no_grad()
def expect_scored_as_sampled(subject: Subject) -> None:
    agent, _ = networks.acting(subject)
    actor, policy = agent.actor, agent.actor.policy
    if not policy.learns:
        raise InapplicableError("the policy only prompts")
    seen = situations(networks.encoder_inputs(agent))
    cue = actor.cue(seen, normal(ROWS, policy.context.feature_dim))
    replies = policy.reply(cue, np.random.default_rng(0).random(ROWS, np.float32))
    packed = actor.distribution.pack([reply.sample for reply in replies])
    expect_same(
        {"log_prob": np.array([reply.log_prob for reply in replies], np.float32)},
        {"log_prob": actor.distribution.score(cue, torch.from_numpy(packed))[0]},
        "In scoring the replies that were just sampled",
        "`reply` and `score` differ in the temperature, the prompt or the tokens that they count.",
        CLOSE,
    )
