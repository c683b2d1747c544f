"""The parts of collection on Ray that need no cluster. The others are in tests/cluster."""

import asyncio
import gc
import pickle
import sys
import weakref
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import typer

import rlkit
from rlkit.agent import GRPO, PPO, SAC
from rlkit.cli.training import _train
from rlkit.common.errors import BackboneError, ClusterError, ConfigError, MissingExtraError
from rlkit.language import OpenAIBackbone
from rlkit.rollout.distributed.collector import RayCollector
from rlkit.rollout.distributed.inference import InferenceWorker
from rlkit.rollout.distributed.parcel import Parcel
from tests.envs import Spaces
from tests.language.quizzes import Recall
from tests.rollout.support import assert_same, collector_of, run

SHARING = {"num_actors": 2, "num_inference_workers": 2}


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
        (lambda: PPO("CartPole-v1", num_actors=1, ray_address=""), "ray_address is empty"),
        (lambda: PPO("CartPole-v1", **SHARING, inference_device="auto"), "cannot be reserved"),
        (lambda: PPO("CartPole-v1", **SHARING, inference_device="cuda:1"), "cannot be reserved"),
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


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (2, 2, "cuda", 5)),
        ({"num_actors": 1}, (1, 1, "cuda", 5)),
        ({"num_inference_workers": 0, "env_timeout": 7}, (2, 0, "cpu", 7)),
        ({"num_actors": 0}, (0, 0, "cpu", 60)),
        ({"num_actors": 0, "num_workers": 2}, (0, 0, "cpu", 5)),
    ],
)
def test_a_trained_agent_leaves_behind_what_its_new_placement_cannot_use(
    changes, expected, tmp_path
):
    options = {"inference_device": "cuda", "env_timeout": 5, "ray_address": "127.0.0.1:9"}
    agent = PPO("CartPole-v1", **SHARING, **options)
    for new in rlkit.load(agent.save(tmp_path), **changes), agent.finetune(**changes):
        o = new.options
        assert (
            o.num_actors,
            o.num_inference_workers,
            o.inference_device,
            o.env_timeout,
        ) == expected
        assert o.num_workers == changes.get("num_workers", 0)


def test_a_saved_run_refuses_more_actors_than_its_envs_and_says_what_can_be_done(tmp_path):
    with pytest.raises(ConfigError, match=r"keeps its num_envs=1\. .*finetune"):
        rlkit.load(SAC("Pendulum-v1").save(tmp_path), num_actors=2)
    assert rlkit.load(tmp_path).finetune(num_actors=2, num_envs=2).num_envs == 2


def test_without_ray_a_new_agent_is_refused_and_a_saved_one_is_evaluated(tmp_path, monkeypatch):
    PPO("CartPole-v1", num_actors=2).save(tmp_path)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(MissingExtraError, match=r"\[ray\]"):
        PPO("CartPole-v1", num_actors=2)
    assert rlkit.load(tmp_path).eval(1).mean_return > 0


def test_a_description_says_where_the_work_is_done():
    described = PPO("CartPole-v1", **SHARING, num_learners=3, ray_address="127.0.0.1:9").describe()
    counts = {role: text[0] for role, text in described.processes.items()}
    assert counts == {"actors": "2", "inference": "2", "learners": "3"}
    assert "2 on Ray at 127.0.0.1:9" in described
    assert "Processes" not in PPO("CartPole-v1").describe()


def test_a_dropped_agent_does_not_wait_for_the_garbage_collector():
    agent = PPO("CartPole-v1", num_steps=4, batch_size=8, num_epochs=1)
    gc.disable()
    try:
        agent.train(32)
        dropped, agent = weakref.ref(agent), None
        assert dropped() is None
    finally:
        gc.enable()


def test_a_cluster_that_is_not_reached_leaves_the_folder_free_and_a_stop_names_it(
    tmp_path, monkeypatch, capsys
):
    faults = [KeyboardInterrupt(), ClusterError("Ray cannot be reached.")]

    def launch(collector):
        raise faults.pop()

    monkeypatch.setattr(RayCollector, "launch", launch)
    make = partial(PPO, "CartPole-v1", num_actors=1, ray_address="127.0.0.1:9", run_dir=tmp_path)
    with pytest.raises(ClusterError):
        make().train(8)
    with pytest.raises(typer.Exit):
        _train(make(), 8, tmp_path, "")
    assert capsys.readouterr().err.endswith(" --set ray_address=127.0.0.1:9\n")
