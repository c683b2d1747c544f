"""The parts of collection on Ray that need no cluster. The others are in tests/cluster."""

import asyncio
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import rlkit
from rlkit.agent import GRPO, PPO, SAC
from rlkit.common.errors import BackboneError, ConfigError
from rlkit.language import OpenAIBackbone
from rlkit.rollout.distributed.inference import InferenceWorker
from rlkit.rollout.distributed.parcel import Parcel
from tests.envs import Spaces
from tests.language.quizzes import Recall
from tests.rollout.support import assert_same, collector_of, run


def test_a_parcel_sends_each_observation_once_and_restores_them_all():
    frames = gym.spaces.Dict(image=gym.spaces.Box(0, 255, (100, 100), np.uint8))
    rows = run(collector_of(partial(Spaces, frames, length=5, masked=True), num_envs=2), 12)
    packed = Parcel(rows).pack()
    assert_same(Parcel.unpack(packed).rows, rows)
    # Each env's 12 steps are in 3 episodes, each of which has a last observation too.
    assert len(packed) // 100**2 == 2 * (12 + 3)
    assert Parcel.unpack(Parcel().pack()).rows is None


def test_an_inference_worker_answers_waiting_actors_in_one_batch():
    batches = []

    class Doubling:
        def explore(self, obs, mask, first, env):
            batches.append(env.tolist())
            if first.any():
                raise BackboneError("No answer.")
            return [2 * obs[0]], {"env": env}

    worker = InferenceWorker(lambda device, stream: Doubling(), "cpu", "")

    async def ask(*shares, first=False):
        questions = [([e * 1.0], None, np.full(len(e), first), e) for e in map(np.array, shares)]
        return await asyncio.gather(*(worker.call("explore", q) for q in questions))

    answers = asyncio.run(ask([4, 5], [0], [1, 2, 3]))
    assert batches == [[4, 5, 0, 1, 2, 3]]
    assert [action[0].tolist() for action, _ in answers] == [[8, 10], [0], [2, 4, 6]]
    assert [extras["env"].tolist() for _, extras in answers] == [[4, 5], [0], [1, 2, 3]]
    errors = pickle.loads(pickle.dumps(asyncio.run(ask([0], [1], first=True))))
    assert list(map(type, errors)) == [BackboneError] * 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GRPO("CartPole-v1", num_actors=2), "GRPO cannot have num_actors"),
        (lambda: PPO(gym.make("CartPole-v1"), num_actors=1), "is already made"),
        (lambda: PPO("CartPole-v1", num_actors=3, num_envs=2), "only 2 envs"),
        (lambda: PPO("CartPole-v1", num_inference_workers=1), "Give num_actors too"),
        (lambda: PPO("CartPole-v1", num_actors=1, num_inference_workers=2), "leave some idle"),
        (lambda: PPO("CartPole-v1", num_actors=1, inference_device="cuda"), "inference workers"),
        (lambda: PPO("CartPole-v1", ray_address="auto"), "would be ignored"),
    ],
)
def test_a_placement_that_cannot_take_effect_is_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


def test_a_spending_cap_is_not_multiplied_by_the_actors():
    prices = {"input": 1, "output": 1}
    backbone = OpenAIBackbone("m", base_url="http://127.0.0.1:9/v1", prices=prices, max_cost=1)
    with pytest.raises(ConfigError, match="max_cost cannot be kept"):
        PPO(Recall, backbone=backbone, num_actors=2).train(8)


def test_the_default_number_of_envs_gives_each_actor_as_many():
    assert PPO("CartPole-v1", num_actors=3).num_envs == 9
    assert SAC("Pendulum-v1", num_actors=3).num_envs == 3


def test_a_checkpoint_names_no_cluster_and_takes_another_placement(tmp_path):
    options = {"num_actors": 2, "num_inference_workers": 1, "env_timeout": 5}
    PPO("CartPole-v1", ray_address="127.0.0.1:9", **options).save(tmp_path)
    assert "127.0.0.1" not in (tmp_path / "manifest.json").read_text()
    loaded = rlkit.load(tmp_path, gym.make("CartPole-v1"))
    assert (loaded.options.num_actors, loaded.options.ray_address) == (2, None)
    assert loaded.eval(1).mean_return > 0
    assert rlkit.load(tmp_path, num_actors=0).train(8)["steps"] == 8
