"""Hindsight replay in an agent, on bit flipping."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlkit
from rlkit.agent import DQN, PPO
from rlkit.common.errors import ConfigError
from rlkit.xploit.storage import HindsightReplay
from tests.agent.helpers import same, small
from tests.xploit.storage.bit_flipping import BitFlipping, Bits
from tests.xploit.storage.replays import everything

pytestmark = pytest.mark.filterwarnings("error::rlkit.RlkitWarning")


def is_judged_by_the_env(agent):
    batch = agent.storage.sample(200)
    reached = (batch.next_obs["achieved_goal"] == batch.next_obs["desired_goal"]).all(1)
    return reached.float().mean() > 0.4 and reached.equal(batch.discount == 0)


def test_dqn_learns_to_flip_ten_bits_with_hindsight_and_not_without():
    def success(storage):
        sizes = {"hidden": (128,), "batch_size": 128, "train_every": 4, "learning_starts": 500}
        rates = {"lr": 2e-3, "gamma": 0.9, "epsilon": 0.2, "target_every": 200}
        agent = DQN(partial(BitFlipping, 10), storage=storage, **sizes, **rates)
        agent.train(8000)
        return agent.eval(50).success_rate

    assert success("hindsight") >= 0.9
    assert success("uniform") <= 0.1


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (BitFlipping, {}),
        (lambda: gym.wrappers.TimeLimit(BitFlipping(), 3), {}),
        (lambda: BitFlipping, {"num_envs": 3}),
        (lambda: BitFlipping, {"num_envs": 2, "num_workers": 1}),
        (lambda: gym.vector.SyncVectorEnv([BitFlipping] * 2), {}),
        (lambda: gym.vector.AsyncVectorEnv([BitFlipping] * 2), {}),
    ],
    ids=["object", "wrapped", "function", "workers", "sync", "async"],
)
def test_the_envs_methods_are_found_however_it_is_given(make, options):
    env = make()
    with small(DQN, env, storage="hindsight", **options) as agent:
        agent.train(48)
        assert is_judged_by_the_env(agent)
    if not isinstance(env, type):
        env.close()


def test_experience_is_carried_in_and_out_with_its_own_goals():
    agent = small(DQN, BitFlipping, num_envs=2)
    agent.train(48)
    before = everything(agent.storage).state_dict()
    agent.close()
    agent.set(storage="hindsight")
    assert is_judged_by_the_env(agent)
    agent.set(storage="uniform")
    np.testing.assert_equal(everything(agent.storage).state_dict(), before)


def test_training_resumes_bit_for_bit_and_loading_needs_no_env(tmp_path):
    agent = small(DQN, BitFlipping, num_envs=2, storage={"name": "hindsight", "capacity": 25})
    agent.train(42)
    agent.save(tmp_path / "saved")
    resumed = rlkit.load(tmp_path / "saved", BitFlipping)
    without_env = rlkit.load(tmp_path / "saved")
    assert same(without_env, agent)
    with pytest.raises(ConfigError, match=r"rlkit.load\(path, env=...\)"):
        without_env.train(2)
    for each in (agent, resumed):
        each.train(40)
    assert same(agent, resumed)


def test_a_loaded_agent_makes_its_env_only_to_train(tmp_path, monkeypatch):
    made = []

    def create():
        made.append(BitFlipping())
        return made[-1]

    monkeypatch.setitem(gym.registry, "Bits-v0", gym.envs.registration.EnvSpec("Bits-v0", create))
    small(DQN, "Bits-v0", storage="hindsight").save(tmp_path / "saved")
    made.clear()
    agent = rlkit.load(tmp_path / "saved")
    assert not made
    agent.train(48)
    assert is_judged_by_the_env(agent)


def test_an_env_without_the_method_can_be_evaluated_on_but_not_trained_on(tmp_path):
    small(DQN, BitFlipping, storage="hindsight").save(tmp_path / "saved")
    agent = rlkit.load(tmp_path / "saved", Bits)
    assert len(agent.eval(2).returns) == 2
    with pytest.raises(ConfigError, match="needs compute_reward"):
        agent.train(48)


def test_a_supplied_function_overrides_the_envs_and_is_supplied_again_to_load(tmp_path):
    def env():
        return gym.wrappers.TransformReward(BitFlipping(), lambda reward: 7 * reward)

    def replay():
        return HindsightReplay(compute_reward=lambda a, d, info: -7.0 * (a != d).any(-1))

    agent = small(DQN, env, storage=replay(), n_step=1)
    agent.train(32)
    assert set(agent.storage.sample(100).reward.tolist()) == {-7, 0}
    agent.save(tmp_path / "saved")
    with pytest.raises(ConfigError, match=r"rlkit.load\(path, storage=...\)"):
        rlkit.load(tmp_path / "saved", env)
    resumed = rlkit.load(tmp_path / "saved", env, storage=replay())
    table = {"name": "hindsight", "compute_reward": lambda a, d, info: -7.0 * (a != d).any(-1)}
    from_table = rlkit.load(tmp_path / "saved", env, storage=table)  # as a benchmark resumes
    for each in (agent, resumed, from_table):
        each.train(16)
    assert same(agent, resumed)
    assert same(agent, from_table)


@pytest.mark.parametrize(
    ("cls", "env", "words"),
    [
        (PPO, BitFlipping, "on-policy"),
        (DQN, "CartPole-v1", "achieved_goal"),
        (DQN, Bits, "needs compute_reward"),
        (DQN, lambda: gym.wrappers.FrameStackObservation(BitFlipping(), 2), "stacks its goals"),
    ],
)
def test_what_cannot_work_is_refused_at_set(cls, env, words):
    agent = small(cls, env)
    before = agent.storage
    with pytest.raises(ConfigError, match=words):
        agent.set(storage="hindsight")
    assert agent.storage is before
