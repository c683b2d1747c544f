"""An env can ask for clipped rewards and ends at lost lives, in what is learned from only."""

import pytest

from rlkit.env.layers import CLIP_REWARD, EPISODIC_LIFE, LIFE_LOST
from rlkit.rollout import Collector
from tests.envs import Counter
from tests.rollout.support import FORMS, pairs, run, source_of


class TwoLives(Counter):
    """Four steps worth 5 each, with a life lost on the second."""

    def __init__(self):
        super().__init__(length=4)
        self.metadata = {CLIP_REWARD: True, EPISODIC_LIFE: True}

    def step(self, action):
        obs, _, terminated, truncated, info = super().step(action)
        return obs, 5.0, terminated, truncated, {**info, LIFE_LOST: self.t == 2}


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_shaped_and_episodes_are_not(form):
    collector = Collector(source_of(form, [TwoLives]), seed=0)
    rows = run(collector, 5)
    assert pairs(rows) == [(0, 1), (1, 2), (2, 3), (3, 4), (100, 101)]
    assert rows.reward.tolist() == [1] * 5
    assert rows.terminated[:3].tolist() == [False, True, False]
    assert rows.first.tolist() == [True, False, True, False, True]
    assert collector.episodes == [(0, 20.0, 4, None)]
