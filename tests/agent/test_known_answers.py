"""Tiny problems whose right values can be worked out by hand."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import rlkit
from rlkit import Linear
from rlkit.agent import DQN, PPO, SAC
from rlkit.common.errors import ConfigError
from tests.agent.helpers import AGENTS, small
from tests.envs import Counter, Spaces

BOX = spaces.Box(-1, 1, (1,))


class OneState(gym.Env):
    observation_space = BOX

    def __init__(self, action_space, end):
        self.action_space, self.end = action_space, end

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.t += 1
        ends = (self.t == 2 and self.end == name for name in ("terminated", "truncated"))
        return np.ones(1, np.float32), 1.0, *ends, {}


def one_state_value(cls, end, **options):
    own = {
        PPO: {"gae_lambda": 1.0, "num_epochs": 8},
        DQN: {"target_every": 5, "n_step": 1},
        SAC: {"tau": 0.2, "ent_coef": 0.0},
    }[cls]
    actions = BOX if cls is SAC else spaces.Discrete(2)
    agent = small(
        cls,
        lambda: OneState(actions, end),
        num_envs=1,
        gamma=0.9,
        lr=Linear(0.03, 0.001, 1000),
        **own,
        **options,
    )
    agent.train(1000)
    return agent.value(np.ones(1))


@pytest.mark.parametrize("cls", AGENTS)
def test_a_time_limit_is_bootstrapped_through(cls, backend):
    assert one_state_value(cls, "truncated") == pytest.approx(1 / (1 - 0.9), abs=0.2)


@pytest.mark.parametrize("cls", AGENTS)
def test_a_termination_is_not(cls):
    assert one_state_value(cls, "terminated") < 2.2  # no episode pays more than 1 + γ


@pytest.mark.parametrize("cls", AGENTS)
def test_values_are_in_the_envs_units_under_reward_normalisation(cls):
    assert one_state_value(cls, "truncated", normalize_reward=True) == pytest.approx(10, abs=0.5)


class Recording(PPO):
    def update(self, batch):
        features = self.actor.features(batch.obs)
        log_prob, _ = self.distribution.score(self.policy(features), batch.action, batch.mask)
        vars(self).setdefault("seen", []).append((batch, log_prob.detach()))
        super().update(batch)


def test_the_advantage_neither_leaks_across_a_truncation_nor_drops_the_bootstrap(backend):
    class ByEpisode(Recording):
        def estimate_value(self, obs, mask):
            return torch.where(obs[:, 0] < 100, 1.0, 100.0)

    env = gym.wrappers.TransformReward(Counter(2, "truncated"), lambda reward: 0.0)
    agent = ByEpisode(env, gamma=1.0, gae_lambda=1.0, num_steps=4)
    agent.train(4)
    assert agent.seen[0][0].advantage.tolist() == [0, 0, 0, 0]


@pytest.mark.parametrize("env", ["Pendulum-v1", "Taxi-v4", lambda: Spaces(masked=True)])
def test_the_ratio_is_one_when_each_update_begins(env, backend):
    agent = small(Recording, env, num_envs=2, batch_size=16, normalize_obs=env != "Taxi-v4")
    agent.train(48)
    assert len(agent.seen) == 6
    for batch, log_prob in agent.seen[::2]:
        torch.testing.assert_close(log_prob, batch.log_prob)


def test_the_q_target_ignores_a_masked_action(backend):
    agent = DQN(Spaces(BOX, spaces.Discrete(2)), hidden=(), gamma=1.0, n_step=1, lr=0.0)
    for network in (agent.policy, agent.target.policy):
        layer = network.q.layers[0]
        layer.weight.data.zero_()
        layer.bias.data.copy_(torch.tensor([1.0, 100.0]))
    obs, no = np.zeros((1, 1), np.float32), [False]
    agent.storage.add(obs, [1], [0.0], obs, no, no, mask=[[1, 1]], next_mask=[[1, 0]])
    batch = agent.storage.sample(1)
    batch.action = batch.action.float()[:, None]
    assert agent.update(batch).tolist() == [100 - 1]


@pytest.mark.parametrize(("double", "target"), [(True, 3), (False, 7)])
def test_double_q_learning_lets_the_online_network_choose(double, target):
    agent = DQN(Spaces(BOX, spaces.Discrete(2)), hidden=(), gamma=1.0, lr=0.0, double=double)
    for network, q in ((agent.policy, [0.0, -1.0]), (agent.target.policy, [3.0, 7.0])):
        network.q.layers[0].bias.data.copy_(torch.tensor(q))
    obs, no = np.zeros((1, 1), np.float32), [False]
    agent.storage.add(obs, [0], [0.0], obs, no, no)
    batch = agent.storage.sample(1)
    batch.action = batch.action.float()[:, None]
    assert agent.update(batch).tolist() == [target]


@pytest.mark.parametrize("cls", [PPO, DQN])
def test_offset_and_masked_actions_are_always_legal(cls, backend):
    env = Spaces(action_space=spaces.Discrete(3, start=-1), masked=True)  # it asserts each one
    agent = small(cls, env)
    agent.train(120)
    assert set(map(int, env.actions[:16])) == set(map(int, env.actions[16:])) == {-1, 0, 1}
    masks = np.eye(3, dtype=bool)
    for deterministic in (True, False):
        actions = agent.act(np.zeros((3, 3)), mask=masks, deterministic=deterministic)
        assert actions.tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("cls", "space"),
    [
        (PPO, spaces.Box(2, 5, (2, 3))),
        (PPO, spaces.Box(-np.inf, np.inf, (2,))),
        (PPO, spaces.Box(0, 9, (2,), np.int64)),
        (PPO, spaces.MultiDiscrete([[2], [2]])),
        (PPO, spaces.MultiBinary([5, 4, 5])),
        (
            PPO,
            spaces.Dict(
                a=spaces.Tuple([spaces.Discrete(2, start=4), BOX]), b=spaces.MultiBinary(2)
            ),
        ),
        (SAC, spaces.Box(2, 5, (2, 3))),
        (SAC, spaces.Dict(a=BOX, b=spaces.Box(0.1, 0.7, (2,), np.float64))),
    ],
)
def test_shaped_actions_belong_to_their_space(cls, space, backend):
    agent = small(cls, Spaces(action_space=space))
    agent.train(40)
    assert agent.updates > 0
    assert all(space.contains(agent.act(np.zeros(3), deterministic=d)) for d in (True, False))
    assert all(tensor.isfinite().all() for tensor in agent.state_dict().values())


def test_sacs_target_entropy_counts_every_action_value():
    assert small(SAC, Spaces(action_space=spaces.Box(-1, 1, (2, 3)))).wanted_entropy() == -6


@pytest.mark.parametrize(
    ("cls", "space", "message"),
    [
        (SAC, spaces.Box(-np.inf, np.inf, (1,)), "action lacks some"),
        (SAC, spaces.Discrete(2), r"SAC cannot act in Discrete\(2\).*PPO"),
        (DQN, BOX, r"DQN cannot act in Box\(1,\).*PPO"),
    ],
)
def test_an_action_space_that_cannot_work_is_refused_when_built(cls, space, message):
    with pytest.raises(ConfigError, match=message):
        cls(Spaces(action_space=space))


@pytest.mark.parametrize("cls", AGENTS)
def test_nested_observations_train_and_save_with_images_as_bytes(cls, tmp_path):
    picture = spaces.Dict(img=spaces.Box(0, 255, (36, 36, 1), np.uint8))
    space = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), BOX]), b=picture)
    env = Spaces(space, BOX if cls is SAC else None)
    agent = small(cls, env, normalize_obs=True)
    before = agent.state_dict()["encoder.parts.2.layers.0.weight"]
    agent.train(20)
    assert not torch.equal(before, agent.state_dict()["encoder.parts.2.layers.0.weight"])
    assert next(agent.storage.contents()).obs[2].dtype == np.uint8
    obs, _ = env.reset(seed=0)
    assert rlkit.load(agent.save(tmp_path / "saved")).value(obs) == agent.value(obs)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("cls", [PPO, DQN])
def test_statistics_count_real_steps_only_in_every_autoreset_mode(cls, mode):
    env = VectorWrapper(SyncVectorEnv([lambda: Counter(3)] * 2, autoreset_mode=mode))
    agent = small(cls, env, normalize_obs=True)
    metrics = agent.train(48)
    seen = [100 * episode + step for episode in range(8) for step in range(3)]
    moments = agent.actor.inputs.moments["obs"]
    assert (metrics["episode_return"], metrics["episode_length"], moments.count) == (3, 3, 48)
    np.testing.assert_allclose([moments.mean[0], moments.var[0]], [np.mean(seen), np.var(seen)])


@pytest.mark.parametrize("more", [{}, {"storage": "uniform"}, {"num_rounds": 2}])
def test_values_found_while_acting_on_pixels_equal_those_of_a_second_pass(more):
    class TwoPasses(Recording):
        def estimate_value(self, obs, mask):
            return super().estimate_value(obs, mask)

    def targets(cls):
        agent = small(cls, Spaces(spaces.Box(0, 255, (1, 36, 36), np.uint8)), **more)
        agent.train(16)
        return torch.cat([torch.stack([b.advantage, b.returns], 1) for b, _ in agent.seen])

    torch.testing.assert_close(targets(Recording), targets(TwoPasses), atol=1e-4, rtol=1e-4)
