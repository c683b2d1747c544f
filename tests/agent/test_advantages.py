"""Which rows of a rollout go through the networks again for their targets."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from rlkit.agent import PPO, on_policy
from rlkit.agent.parts.advantages import find_targets
from rlkit.xploit.encoder import TassaCnnEncoder
from tests.agent.helpers import small
from tests.envs import Spaces


@pytest.mark.parametrize("kind", ["vectors", "images", "planner"])
def test_targets_are_those_of_passing_every_row_when_only_some_are_stale(kind, monkeypatch):
    """With next-step autoreset, some rows wait for the next rollout. A CNN keeps its values."""
    space = spaces.Box(0, 255, (3, 16, 16), np.uint8) if kind == "images" else None
    makers = [lambda length=length: Spaces(space, length=length) for length in (2, 3, 5, 7)]
    env = gym.vector.VectorWrapper(gym.vector.SyncVectorEnv(makers))
    modules = {"images": {"encoder": TassaCnnEncoder()}, "planner": {"planner": "latent"}}
    mixed = []

    def compared(agent, lesson, steps, successor, recent, moved):
        targets = find_targets(agent, lesson, steps, successor, recent, moved)
        extras = lesson.rows.extras
        stale = extras["version"] != recent[-1]
        if stale.any():
            assert not moved
            assert not stale.all()
            assert ("value" in extras) == (kind == "images")
            expected = find_targets(agent, lesson, steps, successor, recent, moved=True)
            for ours, theirs in zip(targets[:4], expected, strict=False):
                np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)
            mixed.append(np.abs(targets.log_prob - extras["log_prob"])[stale].max())
        return targets

    monkeypatch.setattr(on_policy, "find_targets", compared)
    small(PPO, env, lr=0.003, seed=0, **modules.get(kind, {})).train(4 * 8 * 6)
    assert max(mixed) > 1e-3  # the policy had moved by more than the tolerance
