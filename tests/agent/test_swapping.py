import copy

import numpy as np
import pytest
import torch
from torch import nn

from rlkit.agent import DQN, PPG, PPO, SAC
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.transitions import Transitions
from rlkit.run import read_metrics
from rlkit.xploit.encoder import MlpEncoder, MnihCnnEncoder
from rlkit.xploit.policy import ActorCritic
from rlkit.xploit.storage import HotColdReplay, PrioritizedReplay, UniformReplay
from rlkit.xplore.distribution import Categorical
from tests.agent.helpers import AGENTS, same, small
from tests.xploit.storage.bit_flipping import BitFlipping


def held(storage):
    rows = Transitions.concatenate(list(storage.contents()))
    return [rows.obs, rows.action, rows.reward, rows.next_obs, rows.terminated, rows.truncated]


@pytest.mark.parametrize("cls", [DQN, SAC])
@pytest.mark.parametrize(
    "make", [PrioritizedReplay, HotColdReplay, lambda: HotColdReplay(hot_capacity=32)]
)
def test_a_new_storage_gets_the_experience_and_the_networks_stay(cls, make):
    agent, storage = small(cls, num_envs=2), make()
    agent.train(80)
    weights, experience = agent.state_dict(), held(agent.storage)
    assert agent.set(storage=storage) is agent
    assert agent.storage is storage
    assert same(weights, agent)
    np.testing.assert_equal(held(storage), experience)
    agent.train(20)
    assert (agent.steps, len(storage), agent.updates) == (100, 100, 100 - 16)


def test_ppg_holds_the_policy_to_the_distribution_that_was_swapped_in():
    class Leaning(Categorical):
        def statistics(self, params, mask=None):
            return super().statistics(params + torch.tensor([0.0, 2.0]), mask)

    agent = small(PPG, "CartPole-v1", aux_every=1, aux_epochs=1, batch_size=None)
    metrics = agent.set(distribution=Leaning()).train(8 * agent.num_envs)
    assert metrics["clone_kl"] == pytest.approx(0, abs=1e-6)  # the phase's only step has not moved


def test_the_warning_of_rows_that_a_swap_leaves_behind_points_at_the_call():
    agent = small(PPO, storage="uniform")
    agent.train(agent.num_envs)
    with pytest.warns(RlkitWarning, match="8 rows of UniformReplay are left behind") as caught:
        agent.set(storage="rollout")
    assert [warning.filename for warning in caught] == [__file__]


def test_swapping_back_does_not_count_experience_twice():
    agent = small(DQN)
    first = agent.storage
    agent.train(20)
    agent.set(storage="prioritized").train(10)
    assert len(agent.set(storage=first).storage) == 30


def test_a_filled_storage_keeps_its_rows_and_stays_with_its_agent():
    donor, agent = small(DQN, num_envs=2), small(DQN)
    donor.train(30)
    agent.train(5)
    agent.set(storage=donor.storage).train(5)
    assert (len(donor.storage), len(agent.storage)) == (30, 40)


@pytest.mark.parametrize("cls", [DQN, SAC])
@pytest.mark.parametrize("storage", ["prioritized", "hot_cold"])
def test_learning_rescores_the_rows(cls, storage):
    agent = small(cls, storage=storage)
    agent.train(100)
    assert len(agent.storage.sample(64).weight.unique()) > 10


@pytest.mark.parametrize("cls", AGENTS)
def test_a_supplied_encoder_keeps_its_weights_until_the_first_update(cls, backend):
    agent = small(cls, num_envs=2)
    encoder = nn.Sequential(nn.Linear(*agent.observation_space.shape, 8), nn.BatchNorm1d(8))
    pretrained = copy.deepcopy(encoder)
    agent.set(encoder=encoder).train(14)
    assert agent.encoder is encoder
    assert agent.updates == 0
    assert same(encoder, pretrained)
    agent.train(4)
    assert not torch.equal(encoder[0].weight, pretrained[0].weight)


@pytest.mark.parametrize("make", [MlpEncoder, lambda: nn.Linear(4, 8)])
def test_another_agents_encoder_is_copied_with_its_weights(make):
    first, second = small(PPO, encoder=make()), small(DQN)
    first.train(64)
    trained = first.state_dict()
    second.set(encoder=first.encoder)
    assert same(second.encoder, first.encoder)
    second.train(30)
    assert same(trained, first)
    assert not same(second.encoder, first.encoder)


def test_a_swap_rebuilds_only_what_depends_on_it():
    agent = small(DQN, encoder="mlp")
    agent.train(30)
    encoder, policy, storage, optimizer = (
        agent.encoder,
        agent.policy,
        agent.storage,
        agent.optimizer,
    )
    agent.set(distribution={"name": "epsilon_greedy", "epsilon": 0.5}, planner=None)
    assert (agent.policy, agent.optimizer) == (policy, optimizer)
    agent.set(policy="q_network")
    assert agent.encoder is encoder
    policy = agent.policy
    agent.set(encoder={"hidden": [5]})
    assert agent.policy is not policy
    assert (agent.policy.context.feature_dim, agent.storage, agent.steps) == (5, storage, 30)


@pytest.mark.parametrize(
    ("cls", "modules", "message"),
    [
        (DQN, {"storage": "prioritized", "encoder": MnihCnnEncoder()}, "needs an image"),
        (DQN, {"encoder": "mlp", "storage": UniformReplay(n_step=5)}, "n_step=5.*n_step=2"),
        (DQN, {"storage": "rollout"}, "Choose from: hindsight, hot_cold, prioritized, uniform"),
        (DQN, {"storage": "hot_colt"}, "Did you mean 'hot_cold'"),
        (DQN, {"storage": HotColdReplay}, r"Write HotColdReplay\(\)"),
        (DQN, {"storage": None}, "cannot use None"),
        (DQN, {"encoder": UniformReplay()}, "goes in the storage slot"),
        (DQN, {"encodr": "mlp"}, "Did you mean 'encoder'"),
        (PPO, {"policy": "q_network"}, "Choose from: actor_critic"),
        (PPO, {"policy": ActorCritic(hidden=(4,))}, "Give it in one place"),
        (PPO, {"distribution": "diagonal_gaussian"}, "needs Box actions"),
        (PPO, {"augmentation": nn.Identity()}, "must be of type Augmentation"),
        (PPO, {"encoder": nn.Linear(4, 8).double().requires_grad_()}, "cannot encode"),
    ],
)
def test_a_refusal_leaves_the_agent_unchanged(cls, modules, message):
    agent, twin = (small(cls, **({"n_step": 2} if cls is DQN else {})) for _ in range(2))
    agent.train(72)
    with pytest.raises(ConfigError, match=message):
        agent.set(**modules)
    agent.train(72)
    twin.train(144)
    assert same(agent, twin)


def test_a_slot_cannot_be_assigned_around_set():
    with pytest.raises(ConfigError, match=r"agent\.set\(storage="):
        small(DQN).storage = HotColdReplay()


@pytest.mark.parametrize("cls", AGENTS)
def test_reset_after_a_swap_equals_a_new_agent_with_those_modules(cls):
    options = {"num_envs": 2, "normalize_obs": True, "normalize_reward": True}
    agent, new = small(cls, **options), small(cls, encoder="mlp", **options)
    agent.train(40)
    agent.set(encoder="mlp").train(40)
    assert agent.reset().steps == agent.updates == len(agent.storage) == 0
    agent.train(60)
    new.train(60)
    assert same(agent, new)


def test_reset_returns_a_supplied_encoder_to_its_supplied_weights():
    encoder = nn.Linear(4, 8)
    pretrained, agent = copy.deepcopy(encoder), small(DQN, encoder=encoder)
    agent.train(30)
    assert same(agent.reset().encoder, pretrained)


def test_reset_keeps_the_earlier_run_in_the_run_folder(tmp_path):
    agent = small(DQN, run_dir=tmp_path)
    agent.train(30)
    agent.reset().train(10)
    assert read_metrics(tmp_path)[-1]["steps"] == 10
    assert read_metrics(tmp_path / "previous" / "1")[-1]["steps"] == 30


def test_reset_after_a_swap_leaves_nothing_learned_in_a_separate_critic():
    agent = small(PPO, encoder="mlp")
    agent.train(64)
    agent.set(policy="decoupled_actor_critic").reset()
    assert same(agent, small(PPO, encoder="mlp", policy="decoupled_actor_critic"))


def test_a_planner_and_hindsight_replay_are_refused_together():
    agent = small(DQN, BitFlipping(), storage="hindsight")
    with pytest.raises(ConfigError, match="with the old goals"):
        agent.set(planner="latent")
