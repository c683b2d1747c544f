"""What the first release saved still loads, acts as it did then, and trains on.

If this fails, users' checkpoints have broken too. Mend the reader, and leave the files alone.
"""

from pathlib import Path

import numpy as np
import pytest

import rlkit


def test_a_kept_checkpoint_acts_as_it_did_and_trains_on():
    obs = np.array([[1, 0, 0.5], [0, 1, -2], [-0.6, 0.8, 3]], np.float32)
    with rlkit.load(Path(__file__).with_name("kept") / "iql") as agent:
        assert agent.act(obs)[:, 0] == pytest.approx([-0.270300, -0.395981, -0.668679], abs=1e-5)
        assert agent.value(obs) == pytest.approx([-1.194347, -1.132491, -0.752386], abs=1e-5)
        assert agent.train(4)["updates"] == 20 + 4
