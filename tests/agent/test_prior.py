"""An off-policy agent that is given experience, and learns from it without an env."""

from dataclasses import replace

import numpy as np
import pytest

import rlkit
from rlkit.agent import DQN
from rlkit.common.errors import ConfigError, DataError
from rlkit.common.transitions import Transitions
from rlkit.deploy.recording import CLIP
from rlkit.env import EnvSource
from tests.envs import Counter

LENGTH, ROWS = 50, 2_000


def episode(start):
    """It observes its row's number in the data."""
    obs, step = np.arange(start, start + LENGTH, dtype=np.float32)[:, None], np.arange(LENGTH)
    zeros, reward = np.zeros(LENGTH, np.int64), np.ones(LENGTH, np.float32)
    ends = step < 0, step == LENGTH - 1
    return Transitions([obs], [zeros], reward, [obs + 1], *ends, zeros, step == 0)


class Given(DQN):
    starts = range(0, ROWS, LENGTH)

    @property
    def offline(self):
        return self.steps < 6

    def prior_experience(self):
        return map(episode, self.starts)


def given(**options):
    return Given(Counter, hidden=(8,), batch_size=4, learning_starts=0, train_every=1, **options)


def test_offline_steps_are_updates_and_then_the_env_is_played():
    agent, rows = given(num_envs=2), []
    agent.train(10, callbacks=[lambda agent: rows.append((agent.updates, len(agent.storage)))])
    assert rows == [(2, ROWS), (4, ROWS), (6, ROWS), (8, ROWS + 2), (10, ROWS + 4)]


def test_a_callback_stops_offline_training():
    assert given().train(10, callbacks=[lambda agent: agent.steps < 2])["steps"] == 2


def test_the_data_counts_for_the_normalisers_and_for_export():
    agent = given(normalize_obs=True, normalize_reward=True, gamma=1.0)
    agent.train(0)
    assert agent.actor.inputs.moments["obs"].mean == pytest.approx((ROWS - 1) / 2)
    assert agent._reward_scale.spread == pytest.approx(np.arange(LENGTH).std())
    clips = agent._recording.observations().obs[0].reshape(16, CLIP)
    assert clips.tolist() == (np.arange(0, ROWS, ROWS // 16)[:, None] + np.arange(CLIP)).tolist()


def test_no_row_goes_in_twice(tmp_path):
    agent = given(normalize_obs=True)
    agent.train(1)
    agents = [
        rlkit.load(agent.save(tmp_path / str(replay), replay=replay), Counter, agent=Given)
        for replay in (True, False)
    ]
    for each in (*agents, agent.reset()):
        each.train(1)
        assert len(each.storage) == each.actor.inputs.moments["obs"].count == ROWS


def test_loading_that_was_interrupted_goes_on_where_it_stopped():
    def interrupted():
        yield episode(0)
        raise KeyboardInterrupt

    agent = given()
    agent.prior_experience = iter([agent.prior_experience(), interrupted()]).__next__
    with pytest.raises(KeyboardInterrupt):
        agent.train(1)
    del agent.prior_experience
    agent.train(1)
    held = Transitions.concatenate(list(agent.storage.contents()))
    assert held.obs[0].ravel().tolist() == list(range(ROWS))


def test_data_that_is_read_again_gets_its_episodic_bonus_again(tmp_path):
    agent = given(reward="e3b")
    agent.train(1)
    loaded = rlkit.load(agent.save(tmp_path / "saved", replay=False), Counter, agent=Given)
    loaded.train(1)
    assert loaded._curiosity.notes.read(loaded.storage.newest(ROWS)).any()


@pytest.mark.parametrize(
    "change", [{"reward": np.zeros(LENGTH, np.float32)}, {"terminated": np.ones(LENGTH, bool)}]
)
def test_data_that_has_changed_since_a_save_without_the_replay_is_refused(tmp_path, change):
    agent = given()
    agent.train(1)
    loaded = rlkit.load(agent.save(tmp_path / "saved", replay=False), Counter, agent=Given)
    loaded.prior_experience = lambda: (replace(p, **change) for p in agent.prior_experience())
    with pytest.raises(DataError, match="are others"):
        loaded.train(1)


def test_a_replay_never_cuts_the_data_silently():
    agent = given(storage={"capacity": ROWS - 1})
    with pytest.raises(ConfigError, match="room for 1,999 rows, but the agent's data takes 2,000"):
        agent.train(1)
    agent.set(storage={"capacity": ROWS}).train(1)
    with pytest.raises(ConfigError, match="room for 10 rows"):
        agent.set(storage={"capacity": 10})
    assert len(agent.storage) == ROWS
    with pytest.warns(rlkit.RlkitWarning, match="overwrite the data"):
        agent.train(10)


def test_env_recipe_makes_the_training_env_unless_code_made_it():
    recipe = DQN("CartPole-v1", env_kwargs={"max_episode_steps": 7}).env_recipe
    assert EnvSource.from_json(recipe, num_envs=1).borrow()[0].spec.max_episode_steps == 7
    assert given().env_recipe is None
