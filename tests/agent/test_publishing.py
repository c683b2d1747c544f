"""A worker's copy of an agent, without Ray."""

import pickle

import numpy as np
import torch

import rlkit
from rlkit.agent import PPO, TD3
from rlkit.agent.core.publishing import AgentPublisher
from rlkit.xploit.encoder import Encoder

ROWS = 8


def actions(policy, width):
    obs = [np.zeros((ROWS, width), np.float32)]
    return policy.explore(obs, None, np.ones(ROWS, bool), np.arange(ROWS))[0][0]


def send(publisher, policy):
    policy.load(pickle.loads(pickle.dumps(publisher.weights())))


def test_a_number_that_the_learner_has_changed_reaches_the_workers():
    agent = TD3("Pendulum-v1", num_envs=ROWS, learning_starts=0, hidden=(8,))
    publisher = AgentPublisher(agent)
    policy = publisher.maker()("cpu", "worker 1")
    send(publisher, policy)
    assert np.ptp(actions(policy, 3)) > 0.01
    agent.distribution.sigma = 0.0
    send(publisher, policy)
    mode = agent.act(np.zeros(3, np.float32), deterministic=True)
    np.testing.assert_allclose(actions(policy, 3), np.tile(mode, (ROWS, 1)), atol=1e-6)


def test_a_worker_makes_a_new_explorer_for_each_train_call_and_not_for_each_version():
    class Numbered(PPO):
        number = 0

        def explorer(self):
            explore, number = super().explorer(), self.number
            return lambda *seen: ([np.full(ROWS, number)], {}) if number else explore(*seen)

    agent = Numbered("CartPole-v1", num_envs=ROWS)
    publisher = AgentPublisher(agent)
    policy = publisher.maker()("cpu", "worker 1")
    agent.train(ROWS)
    agent.number = 7
    send(publisher, policy)
    agent.number = 8
    send(publisher, policy)
    assert set(actions(policy, 4)) == {7}


class Jitter(Encoder):
    def forward(self, obs):
        return obs + torch.from_numpy(self.rng.standard_normal(obs.shape, np.float32))


class Wrapping(Encoder):
    def setup(self, context):
        self.inner = Jitter().bind(context)

    def forward(self, obs):
        return self.inner(obs)


def test_no_generator_repeats_on_another_worker_or_after_a_resume(tmp_path):
    def draws(agent, stream):
        replica = AgentPublisher(agent).maker()("cpu", stream)._agent
        return [m.rng.random() for m in (replica, replica.distribution, replica.encoder.inner)]

    agent = PPO("CartPole-v1", num_envs=ROWS, encoder=Wrapping())
    drawn = draws(agent, "worker 1") + draws(agent, "worker 2")
    agent.train(ROWS)
    drawn += draws(rlkit.load(agent.save(tmp_path), encoder=Wrapping()), "worker 1")
    assert len(set(drawn)) == len(drawn)
