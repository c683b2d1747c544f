import numpy as np
import pytest
import torch
from games import Game, Masked, Mixed, Secret, Shifts, StateSecret, same, small, vector
from gymnasium import spaces
from rlkit_multiagent import IPPO, MAPPO
from torch import nn

import rlkit
from rlkit.common.errors import ConfigError, SpaceError
from rlkit.xploit.encoder import MlpEncoder, MnihCnnEncoder

ADVERSARY = "pettingzoo/mpe2/simple_adversary_v3"


@pytest.mark.parametrize(
    ("env", "policies", "groups"),
    [
        (ADVERSARY, "by_role", [("adversary_0",), ("agent_0", "agent_1")]),
        (ADVERSARY, "separate", [("adversary_0",), ("agent_0",), ("agent_1",)]),
        ("pettingzoo/mpe/simple_speaker_listener-v4", "by_role", [("speaker_0",), ("listener_0",)]),
        (Shifts, "shared", [Shifts.possible_agents]),
        (Shifts, [["ghost", "cut"], ["dies", "late"]], [("dies", "late"), ("cut", "ghost")]),
    ],
)
def test_agents_share_policies_as_asked_and_a_checkpoint_keeps_that(
    env, policies, groups, tmp_path
):
    agent = small(MAPPO, env, policies=policies, normalize_obs=True)
    agent.train(16)
    loaded = rlkit.load(agent.save(tmp_path / "saved"))
    assert agent.groups == loaded.groups == groups
    assert same(agent, loaded)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"policies": "shared"}, "speaker and driver cannot share"),
        ({"policies": [["speaker"]]}, "must name each of speaker, driver once"),
        ({"policies": [["speaker"], ["diver"]]}, "Did you mean 'driver'"),
        ({"planner": "recurrent"}, "no use for a planner"),
        ({"reward": "re3"}, "no use for a reward"),
        ({"storage": "uniform"}, "cannot use UniformReplay"),
        ({"policy": "local_critics"}, "Choose from: central_critics"),
        ({"distribution": "categorical"}, "Categorical needs Discrete"),
        ({"encoder": "mnih_cnn"}, "MnihCnnEncoder needs"),
        ({"pretraining": True}, "a team takes none"),
        ({"num_learners": 2}, "mean over its own agents' turns"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(options, words):
    with pytest.raises((ConfigError, SpaceError), match=words):
        MAPPO(Mixed, **options)


class Steers(Game):
    def action_space(self, agent):
        return spaces.Box(-1, 1, (2,))


def test_each_policy_gets_the_distribution_that_is_set():
    chosen = {"name": "diagonal_gaussian", "initial_log_std": -2}
    agent = small(IPPO, Steers, policies="separate").set(distribution=chosen)
    assert agent.train(2)["action_std"] == pytest.approx(np.exp(-2))
    with pytest.raises(ConfigError, match="cannot use StateDependent"):
        agent.set(distribution="state_dependent")


@pytest.mark.parametrize("named", [True, False])
def test_each_policy_learns_its_own_copy_of_the_encoder_that_is_set(named, tmp_path):
    def encoder():
        return MlpEncoder(hidden=(5,)) if named else nn.Sequential(nn.Linear(1, 5), nn.Tanh())

    agent = small(IPPO, Secret, policies="separate").set(encoder=encoder())
    before = agent.state_dict()
    agent.train(32)
    learned = {k: x for k, x in agent.state_dict().items() if k.startswith("encoder")}
    first, second = (x for x in learned.values() if x.shape == (5, 1))
    assert not torch.equal(first, second)
    assert not any(torch.equal(x, before[name]) for name, x in learned.items())
    again = {} if named else {"encoder": encoder()}
    assert same(agent, rlkit.load(agent.save(tmp_path / "saved"), **again))


def test_the_critics_encoder_can_be_chosen_and_learns():
    chosen = {"name": "mlp", "hidden": [5]}
    agent = small(MAPPO, StateSecret, policy={"state_encoder": chosen})
    weight = next(agent.policy.critic[0].encoder.parameters())
    before = weight.detach().clone()
    agent.train(32)
    assert weight.shape == (5, 1)
    assert not torch.equal(weight, before)


class Pictures(Secret):
    state_space = spaces.Box(0, 255, (3, 36, 36), np.uint8)

    def observation_space(self, agent):
        return self.state_space

    def observe(self, agent):
        return np.full((3, 36, 36), 200 * self.cues[agent], np.uint8)

    def state(self):
        return self.observe("agent_0")


def test_images_get_a_cnn_for_the_actors_and_another_for_the_state():
    agent = small(MAPPO, Pictures, num_epochs=1)
    assert agent.train(16)["updates"] == 2
    assert type(agent.encoder.parts[0]) is type(agent.policy.critic[0].encoder) is MnihCnnEncoder
    with pytest.raises(ConfigError, match="would do nothing"):
        MAPPO(Pictures, normalize_obs=True)


def test_an_agents_action_does_not_depend_on_the_others():
    agent, seen = small(MAPPO, Steers), vector(3)
    alone = agent.act({"agent_1": seen})
    assert list(alone) == ["agent_1"]
    together = agent.act({"agent_0": vector(-50), "agent_1": seen})
    assert (together["agent_1"] == alone["agent_1"]).all()
    assert (together["agent_0"] != alone["agent_1"]).all()
    batch = agent.act({"agent_1": np.stack([seen, vector(-50)])})["agent_1"]
    np.testing.assert_allclose(batch, [together["agent_1"], together["agent_0"]], rtol=1e-5)


class Numbered(Shifts):
    possible_agents = (7, 3)
    SHIFTS, WAGES = {7: (0, 1), 3: (0, 2)}, {7: 1.0, 3: 1.0}


@pytest.mark.parametrize("make", [Shifts, Masked, Mixed, Numbered])
def test_act_plays_pettingzoos_own_loop(make):
    agent, env, total = small(IPPO, make), make(), 0
    obs, _ = env.reset(0)
    while env.agents:  # the env checks the actions
        obs, *_ = env.step(agent.act({a: obs[a] for a in env.agents}, deterministic=False))
        total += 1
    assert total == max(env.leaves(a) for a in env.possible_agents if a != "ghost")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda a: a.act(vector(1)), "dicts by agent"),
        (lambda a: a.act({"agent_9": vector(1)}), "no agent 'agent_9'"),
        (lambda a: a.act({"agent_1": vector(1, 2)}), "agent_1's obs has shape"),
        (lambda a: a.act({"agent_0": vector(1), "agent_1": [[1]]}), "batch of the same size"),
        (lambda a: a.act({"agent_0": vector(1)}, mask={"agent_1": [1, 1]}), "no observation"),
        (lambda a: a.value({"agent_0": vector(1)}), r"Give state=env.state\(\)"),
    ],
)
def test_a_bad_call_is_explained(call, words):
    with pytest.raises((ConfigError, SpaceError), match=words):
        call(small(MAPPO, StateSecret))


def test_fine_tuning_starts_from_every_policy_and_keeps_their_sharing():
    agent = small(MAPPO, Secret, policies="separate", encoder="mlp", normalize_obs=True)
    agent.train(16)
    assert same(agent, agent.finetune(lr=1e-4))
    with pytest.raises((ConfigError, SpaceError), match="policies"):
        agent.finetune(policies="shared")


def test_workers_change_nothing():
    with small(MAPPO, Masked, num_workers=1) as apart:
        here = small(MAPPO, Masked)
        apart.train(32), here.train(32)
        assert same(apart, here)
