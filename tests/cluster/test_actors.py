"""Agents whose envs are on a real cluster of two nodes."""

import os
import signal
import time
from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlkit
from rlkit.agent import DQN, IMPALA, PPO, SAC, EchoRL
from rlkit.common.errors import ClusterError, EnvError, RlkitWarning
from rlkit.common.transitions import Transitions, successors
from rlkit.language import LocalBackbone
from rlkit.rollout.cluster import Cluster
from rlkit.rollout.distributed import room
from rlkit.xploit.storage import HotColdReplay, UniformReplay
from tests.cluster.support import CPUS, add_node, alive_actors, until
from tests.envs import Spaces
from tests.language.models import tiny_model
from tests.language.quizzes import Recall
from tests.rollout.support import Faulty, Saving

SMALL = {"hidden": (8,), "batch_size": 8}
COUNTING = partial(Saving, 3)


def stored(agent):
    return Transitions.concatenate(list(agent.storage.contents()))


def assert_each_env_counts_on(rows, restarts=0):
    """A Counter's rows follow one another, except where a new actor starts it again from 0."""
    np.testing.assert_array_equal(rows.next_obs[0], rows.obs[0] + 1)
    for env in np.unique(rows.env):
        own = rows[rows.env == env]
        seen = own.obs[0][:, 0].astype(int)
        step = seen // 100 * 3 + seen % 100
        breaks = np.flatnonzero(np.diff(step, prepend=-1) != 1)
        assert len(breaks) <= restarts
        assert not step[breaks].any()
        assert own.first[breaks].all()


def kill_one(kind="RolloutActor"):
    os.kill(next(a["Pid"] for a in alive_actors(kind) if a["Pid"]), signal.SIGKILL)


def train_until(agent, condition):
    assert until(lambda: condition(agent.train(64)), 120)


def test_every_step_is_stored_once_across_saves_and_placements(address, tmp_path):
    options = {"num_envs": 5, "learning_starts": 50, "train_every": 5, **SMALL}
    storage = HotColdReplay(hot_capacity=256, cold_capacity=4096)
    episodes = []

    class Counting(rlkit.run.Callback):
        def on_episode(self, agent, episode):
            episodes.append(episode)

    with DQN(COUNTING, num_actors=2, ray_address=address, storage=storage, **options) as agent:
        assert not alive_actors()
        metrics = agent.train(600, callbacks=[Counting()])
        assert len({actor["Address"]["NodeID"] for actor in alive_actors()}) == 2
        agent.save(tmp_path)
    limit = 32 * 5
    assert metrics["backlog"] <= limit
    # Weights are published every half limit, and a row is handed over within two limits.
    assert 0 < metrics["staleness"] <= metrics["max_staleness"] <= 2.5 * limit / 5
    assert 2 <= metrics["weights_published"] <= 1 + 600 / (limit / 2)
    assert address not in (tmp_path / "manifest.json").read_text()

    with rlkit.load(tmp_path, COUNTING, num_actors=0) as agent:
        agent.train(300, callbacks=[Counting()])
        agent.save(tmp_path)
    with rlkit.load(tmp_path, COUNTING, num_actors=1) as agent:
        agent.train(300, callbacks=[Counting()])
        rows = stored(agent)
    assert len(rows) == agent.steps == 1200
    assert_each_env_counts_on(rows)
    assert [e.env for e in episodes] == rows.env[rows.truncated].tolist()


def test_workers_that_would_wait_for_room_say_why(address, monkeypatch):
    with closing(Cluster(address)) as cluster:
        ray = cluster.ray
        assert until(lambda: ray.available_resources().get("CPU") == 2 * CPUS)
        room.check_room(cluster, 2, CPUS, 0)
        others = ray.util.placement_group([{"CPU": CPUS}])
        assert until(lambda: ray.available_resources().get("CPU") == CPUS)
        monkeypatch.setattr(room, "_FREEING", 0)
        for needs, message in {
            (3, CPUS, 0): f"need {3 * CPUS} CPUs, but the cluster has {2 * CPUS}[.]",
            (1, 1, 1): "need 1 GPUs, but the cluster has 0[.]",
            (1, CPUS + 1, 0): f"no node has more than {CPUS}",
            (2, CPUS, 0): f"has {CPUS} free",
        }.items():
            with pytest.warns(RlkitWarning, match=message):
                room.check_room(cluster, *needs)
        ray.util.remove_placement_group(others)


@pytest.mark.parametrize("workers", [0, 1])
def test_rows_carry_the_log_probability_under_the_version_that_they_name(workers, address):
    weights, rollouts = {}, []

    class Watched(PPO):
        def rewarded(self, rollout):
            weights[self.rollouts] = {k: v.clone() for k, v in self.actor.state_dict().items()}
            rollouts.append(rollout)
            return rollout

    observations = spaces.Dict(a=spaces.Box(-1, 1, (3,)), b=spaces.Discrete(4))
    env = partial(Spaces, observations, masked=True)
    options = {"num_envs": 4, "num_steps": 12, "normalize_obs": True, "lr": 0.05, **SMALL}
    with Watched(env, num_actors=2, num_inference_workers=workers, **options) as agent:
        metrics = agent.train(6 * 48)
        assert len(alive_actors("InferenceWorker")) == workers
    assert agent.actor.masked
    assert metrics["weights_published"] == 6
    assert 0 < metrics["policy_lag"] <= 2

    rows, actor = Transitions.concatenate(rollouts), agent.actor
    lag = np.repeat(np.arange(6), 48) - rows.extras["version"]
    assert set(lag) <= {0, 1, 2}
    for version, state in weights.items():
        actor.load_state_dict(state)
        obs, sample = actor.tensors(rows.obs), torch.tensor(rows.extras["sample"])
        params = actor.params(obs, actor.features(obs))
        found = agent.distribution.score(params, sample, torch.tensor(rows.mask))[0].detach()
        gap, own = (
            np.abs(found.numpy() - rows.extras["log_prob"]),
            rows.extras["version"] == version,
        )
        assert (gap[own] < 1e-4).all()
        assert gap[~own].max() > 1e-2


@pytest.mark.filterwarnings("ignore:.*It is replaced")  # Ray may first try the node that has gone
def test_a_killed_actor_and_a_killed_node_are_replaced(nodes, address):
    spare = add_node(nodes)
    nodes.wait_for_nodes()
    options = {"num_envs": 3, "learning_starts": 10**6, "storage": UniformReplay(10**6), **SMALL}
    with DQN(COUNTING, num_actors=3, **options) as agent:
        agent.train(90)
        on_spare = [a for a in alive_actors() if a["Address"]["NodeID"] == spare.node_id]
        assert len(on_spare) == 1
        nodes.remove_node(spare)
        with pytest.warns(RlkitWarning, match=r"Actor \d \(env \d\) died .* It is replaced"):
            train_until(agent, lambda metrics: metrics["actor_restarts"])
        train_until(agent, lambda _: (stored(agent).obs[0] == 0).sum() == 4)
        kill_one()
        with pytest.warns(RlkitWarning, match="It is replaced"):
            train_until(agent, lambda _: (stored(agent).obs[0] == 0).sum() == 5)
        assert len(alive_actors()) == 3
    assert len(stored(agent)) == agent.steps
    assert_each_env_counts_on(stored(agent), restarts=2)


def test_a_killed_inference_worker_is_replaced_with_its_actors(address):
    options = {"num_envs": 2, "num_steps": 8, "num_inference_workers": 1, **SMALL}
    with IMPALA("CartPole-v1", num_actors=2, **options) as agent:
        agent.train(64)
        kill_one("InferenceWorker")
        with pytest.warns(RlkitWarning, match="lost its inference worker"):
            train_until(agent, lambda metrics: metrics["actor_restarts"] == 2)
        metrics = agent.train(64)
        assert (len(alive_actors("Inference")), len(alive_actors("Rollout"))) == (1, 2)
    # The actors' schedulers' totals are all there: CartPole pays 1 for each step.
    assert agent.scheduler.tracker.snapshot().total_reward == agent.steps + metrics["backlog"]
    assert sum(agent.scheduler.steps.values()) == agent.steps + metrics["backlog"]


def test_an_actor_that_hangs_is_replaced_and_one_that_keeps_dying_ends_the_run(address, tmp_path):
    def fault(result):
        if not (tmp_path / "hung").exists():
            (tmp_path / "hung").touch()
            time.sleep(1000)
        os._exit(1)

    options = {"num_actors": 1, "num_inference_workers": 1, "env_timeout": 3, "num_envs": 1}
    with (
        PPO(partial(Faulty, fault), **options) as agent,
        pytest.warns(RlkitWarning) as caught,
        pytest.raises(ClusterError, match=r"Actor 0 \(env 0\) died .* replaced 3 times"),
    ):
        agent.train(1000)
    assert "gave no answer in 3.25 s" in str(caught[0].message)


def test_an_envs_error_names_its_actor_and_leaves_a_run_to_resume(address, tmp_path):
    env = partial(Faulty, lambda result: [result[0], np.nan, *result[2:]])
    agent = PPO(env, num_actors=1, num_envs=2, run_dir=tmp_path / "run")
    with pytest.raises(EnvError, match="Env 0 failed at step 3") as caught:
        agent.train(100)
    assert "Actor 0 (envs 0 to 1)" in caught.value.__notes__[0]
    assert until(lambda: not alive_actors())


def test_a_planners_memory_goes_with_a_checkpoint_and_a_swap_brings_new_actors(address, tmp_path):
    options = {"num_envs": 2, "num_steps": 8, "num_actors": 1, "num_workers": 1, **SMALL}
    with EchoRL(partial(Saving, 10**6), **options) as agent:
        agent.train(32)
        agent.save(tmp_path)
        saved = agent._memory.copy().arrays
        assert all(array.any(tuple(range(1, array.ndim))).all() for array in saved.values())
        before = alive_actors()
        agent.set(encoder=torch.nn.Linear(1, 5)).train(32)
        assert alive_actors()[0]["ActorID"] != before[0]["ActorID"]
        assert (successors(stored(agent)) < 0).sum() == 2  # no episode was cut
    with rlkit.load(tmp_path, partial(Saving, 10**6)) as loaded:
        collector = loaded._envs.collector()
        collector.attach(rlkit.agent.core.publishing.AgentPublisher(loaded))
        collector.launch()
        for array in loaded._memory.arrays.values():
            array[:] = 0
        collector.state_dict()  # which reads it back from the actor
        np.testing.assert_equal(loaded._memory.arrays, saved)


def test_a_plugins_module_and_a_scripts_env_work_on_the_workers(address):
    from rlkit_s5 import S5Planner

    class Local(gym.Wrapper):
        def step(self, action):
            obs, _, *rest = self.env.step(action)
            return obs, float(os.getpid() % 1000), *rest

    gym.register("LocalPendulum-v0", lambda: Local(gym.make("Pendulum-v1")))
    options = {"learning_starts": 32, "train_every": 16, "planner": S5Planner(), **SMALL}
    try:
        with SAC(
            "LocalPendulum-v0", num_actors=1, distribution="squashed_state_dependent", **options
        ) as agent:
            agent.train(160)
            pid = alive_actors()[0]["Pid"]
    finally:
        del gym.registry["LocalPendulum-v0"]
    assert agent.updates == 8
    assert set(stored(agent).reward) == {pid % 1000}


def test_language_rollouts_share_one_model_and_their_tokens_are_counted(address, tmp_path):
    options = {"num_envs": 2, "num_steps": 4, "batch_size": 4, "num_epochs": 1}
    options |= {"backbone": LocalBackbone(tiny_model(tmp_path)), "distribution": {"max_tokens": 3}}
    with PPO(Recall, num_actors=2, num_inference_workers=1, **options) as agent:
        start = agent.state_dict()
        metrics = agent.train(24)
    assert agent.backbone.usage.requests == 24 + metrics["backlog"]
    assert metrics["tokens_served"] == agent.backbone.usage.served_tokens > 0
    assert metrics["weights_published"] == 3
    assert any(not old.equal(agent.state_dict()[name]) for name, old in start.items())
