"""What the first release saved still loads, acts as it did then, and trains on.

If this fails, users' checkpoints have broken too. Mend the reader, and leave the files alone.
"""

from pathlib import Path

import numpy as np
import pytest

import rlkit


def test_a_kept_checkpoint_acts_as_it_did_and_trains_on():
    with rlkit.load(Path(__file__).with_name("kept") / "mappo") as agent:
        action = agent.act({"agent_1": np.linspace(-1, 1, 18, dtype=np.float32)})["agent_1"]
        assert action == pytest.approx([0.503448, 0.491192, 0.503074, 0.500664, 0.499654], abs=1e-5)
        assert agent.train(16)["updates"] == 2 + 2
