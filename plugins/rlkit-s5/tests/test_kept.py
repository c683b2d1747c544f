"""What the first release saved still loads, acts as it did then, and trains on.

If this fails, users' checkpoints have broken too. Mend the reader, and leave the files alone.
"""

from pathlib import Path

import numpy as np
import pytest

import rlkit


def test_a_kept_checkpoint_remembers_as_it_did_and_trains_on():
    episode = np.array([[1, 0, 0.5], [0, 1, -2], [-0.6, 0.8, 3]], np.float32)
    with rlkit.load(Path(__file__).with_name("kept") / "ppo") as agent:
        values = [agent.value(obs, first=not step) for step, obs in enumerate(episode)]
        assert values == pytest.approx([0.000188, -0.005899, 0.001738], abs=1e-5)
        assert agent.train(16)["updates"] == 2 + 2
