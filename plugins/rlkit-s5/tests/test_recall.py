import numpy as np
import pytest
from rlkit_s5 import Recall

from rlkit import RlkitError


def wait_for_the_question(env, seed):
    """The cue, and all that is seen after it."""
    (obs, info), seen = env.reset(seed=seed), []
    cue = obs.argmax()
    while not obs[-1]:
        assert np.flatnonzero(info["action_mask"]).tolist() == [0]
        obs, reward, terminated, truncated, info = env.step(0)
        assert (reward, terminated, truncated) == (0, False, False)
        seen.append((*obs, *info["action_mask"]))
    return cue, tuple(seen)


def test_nothing_after_the_first_step_depends_on_the_cue():
    cues, seen = zip(*(wait_for_the_question(Recall(), seed) for seed in range(30)), strict=True)
    assert (set(cues), len(set(seen)), len(seen[0])) == ({0, 1, 2, 3}, 1, 30)


def test_only_the_cue_is_rewarded():
    env = Recall(delay=2, cues=3)
    for action in range(4):
        cue, _ = wait_for_the_question(env, seed=0)
        _, reward, terminated, _, info = env.step(action)
        assert terminated
        assert reward == info["is_success"] == (action == 1 + cue)


def test_an_agent_that_ignores_the_mask_cannot_carry_the_cue_in_its_actions():
    env = Recall()
    obs, _ = env.reset(seed=0)
    assert env.step(1 + obs.argmax())[1:3] == (0, True)


def test_what_it_cannot_do_is_refused():
    for options in ({"delay": 0}, {"cues": 1}, {"delay": "long"}):
        with pytest.raises(RlkitError, match=next(iter(options))):
            Recall(**options)
    with pytest.raises(RlkitError, match="no action 5"):
        Recall().step(5)
