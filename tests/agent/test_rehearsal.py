"""PPO with a replay as its storage."""

import numpy as np
import pytest
import torch

import rlkit
from rlkit.agent import PPO, OnPolicyAgent
from rlkit.agent.parts.windows import _plans_of
from rlkit.common.errors import ConfigError
from rlkit.xploit.storage import HotColdReplay
from tests.agent.helpers import same, small
from tests.envs import Counter


class Watched(PPO):
    """Keeps each minibatch, with the log-probabilities that the policy gives it."""

    def setup(self):
        super().setup()
        self._seen = []

    def update(self, batch):
        params = self.policy(self.actor.features(batch.obs))
        self._seen.append((batch, self.distribution.score(params, batch.action)[0].detach()))
        super().update(batch)


def counting(**options):
    """One endless episode whose observation is the step, and one minibatch for each rollout."""
    sizes = {"num_envs": 1, "num_steps": 16, "num_epochs": 1, "batch_size": 16, "replay_length": 4}
    agent = small(
        Watched, lambda: Counter(10**6, "truncated"), **sizes | {"normalize_obs": True} | options
    )
    vars(agent.options)["batch_size"] = 999
    return agent


@pytest.mark.parametrize("storage", ["uniform", "prioritized", "hot_cold"])
def test_rows_past_the_lag_bound_train_the_critic_but_not_the_policy(storage):
    agent, old = counting(storage=storage, max_lag=2, lr=0.02), 0
    metrics = agent.train(16 * 12)
    for version, (batch, log_prob) in enumerate(agent._seen):
        lag = version - batch.obs[:, 0] // 16
        assert torch.equal(batch.policy_weight > 0, lag <= 2)
        assert (batch.weight > 0).all()
        assert set(batch.obs[lag == 0, 0].tolist()) == set(range(16 * version, 16 * version + 16))
        torch.testing.assert_close(log_prob, batch.log_prob, atol=1e-5, rtol=0)  # the ratio is 1
        old += int((lag > 2).sum())
    assert old
    assert metrics["past_lag_share"] > 0


def test_a_replayed_rows_policy_weight_is_its_truncated_importance_ratio():
    agent = counting(storage="uniform", lr=0.05, max_lag=99)
    agent.train(16 * 6)
    behaviour = np.concatenate([rows.extras["log_prob"] for rows in agent.storage.contents()])
    batch, log_prob = agent._seen[-1]
    ratio = np.exp(log_prob.numpy() - behaviour[batch.obs[:, 0].long()])
    assert ratio.min() < 0.99 < 1.01 < ratio.max()
    np.testing.assert_allclose(batch.policy_weight, np.minimum(ratio, 1), atol=1e-5)


def test_the_hot_tier_holds_the_rows_within_the_lag_bound_and_the_cold_one_is_read():
    metrics = counting(storage=HotColdReplay(), max_lag=2).train(16 * 12)
    assert (metrics["hot_size"], metrics["cold_size"]) == (16 * 3, 16 * 9)
    assert metrics["past_lag_share"] > 0


@pytest.mark.parametrize("length", [2, 10**6])
def test_replay_ratio_sets_the_replayed_rows_however_long_episodes_are(length):
    options = {"num_steps": 64, "num_epochs": 1, "replay_ratio": 2, "storage": "uniform"}
    agent = small(Watched, lambda: Counter(length, "terminated"), **options)
    agent.train(512 * 2)
    assert sum(len(batch.action) for batch, _ in agent._seen) == pytest.approx(512 * 6, rel=0.1)


@pytest.mark.parametrize("planner", [None, "latent"])
def test_each_round_draws_anew_and_starts_its_ratio_at_one(planner):
    agent = counting(storage="uniform", planner=planner, num_epochs=5, num_rounds=2, lr=0.02)
    agent.train(16 * 6)
    assert len(agent._seen) == 5 * 6
    epochs = agent._seen[-5:]
    at_one = [torch.allclose(log_prob, batch.log_prob, atol=1e-5) for batch, log_prob in epochs]
    assert at_one == [True, False, True, False, False]
    steps = [sorted(getattr(b.obs, "obs", b.obs)[:, 0].tolist()) for b, _ in epochs]
    assert steps[0] == steps[1] != steps[2] == steps[3] == steps[4]


def test_a_second_round_without_replay_corrects_for_the_first():
    sizes = {"num_envs": 1, "num_steps": 16, "batch_size": 16, "num_epochs": 2, "num_rounds": 2}
    agent = small(Watched, lambda: Counter(10**6), lr=0.05, **sizes)
    agent.train(16)
    (first, before), (second, after) = agent._seen
    acted = before[first.obs[:, 0].argsort()][second.obs[:, 0].long()]
    assert first.policy_weight is None
    torch.testing.assert_close(second.log_prob, after, atol=1e-5, rtol=0)
    torch.testing.assert_close(second.policy_weight, (after - acted).exp().clamp(max=1))
    assert second.policy_weight.min() < 0.99


def test_every_round_starts_from_the_memory_that_the_rollout_did():
    sizes = {"num_epochs": 2, "replay_ratio": 0.01, "replay_length": 1, "normalize_obs": False}
    agent = counting(storage="uniform", planner="recurrent", lr=0, **sizes)
    with torch.no_grad():
        agent.policy.actor.layers[-1].weight *= 100
    agent.train(16 * 2)
    acted = np.concatenate([rows.extras["log_prob"] for rows in agent.storage.contents()])
    for batch, log_prob in agent._seen[-2:]:
        second = batch.obs.obs[:, 0] >= 16
        assert torch.isclose(log_prob[second][:, None], torch.tensor(acted[16:])).any(0).all()


@pytest.mark.parametrize("planner", [None, "latent"])
def test_a_time_limit_is_bootstrapped_through_with_replay(planner):
    class OneState(Counter):
        def reset(self, **options):
            return 0 * super().reset(**options)[0], {}

        def step(self, action):
            obs, *rest = super().step(action)
            return 0 * obs, *rest

    options = {"gamma": 0.9, "lr": 0.02, "num_envs": 2, "batch_size": 16, "max_grad_norm": None}
    planner = planner and {"name": planner, "window": 2}
    agent = small(PPO, lambda: OneState(2, "truncated"), planner=planner, **options)
    agent.set(storage=HotColdReplay()).train(1_600)
    assert agent.value(np.float32([0])) == pytest.approx(10, abs=1)


@pytest.mark.filterwarnings("ignore:replay_length would be ignored")
def test_swapping_the_storage_keeps_the_unfinished_rollout():
    agent = counting(storage="uniform")
    agent.train(16 + 5)
    agent.set(storage="hot_cold")
    assert len(agent.storage) == 21
    agent.train(3)
    with pytest.warns(UserWarning, match="24 rows of HotColdReplay are left behind"):
        assert len(agent.set(storage="rollout").storage) == 8
    agent.train(8)
    assert sorted(agent._seen[-1][0].obs[:, 0].tolist()) == list(range(16, 32))
    agent.train(6)
    agent.set(storage="uniform").train(10)
    assert (len(agent._seen), len(agent.storage)) == (3, 16)


def test_a_checkpoint_without_replay_keeps_the_unfinished_rollout(tmp_path):
    agent = small(PPO, storage="hot_cold")
    agent.train(64 + 24)
    loaded = rlkit.load(agent.save(tmp_path, replay=False))
    assert same(agent, loaded)
    loaded.train(40)
    assert loaded.updates > agent.updates


def test_what_replay_cannot_give_effect_to_is_refused():
    with pytest.raises(ConfigError, match="replay_ratio would be ignored"):
        small(PPO, replay_ratio=2).train(8)

    with pytest.warns(UserWarning, match="replay_ratio would be ignored"):
        small(PPO, replay_ratio=2, storage="uniform").set(storage="rollout").reset().train(8)
    with pytest.raises(ConfigError, match="each round needs an epoch"):
        small(PPO, num_rounds=3, num_epochs=2, storage="uniform")
    with pytest.raises(ConfigError, match="n_step would be ignored"):
        small(PPO, storage=HotColdReplay(n_step=3))
    with pytest.raises(ConfigError, match="scheduler=None"):
        small(PPO, num_workers=0).set(scheduler="fifo")

    class Unweighted(OnPolicyAgent):
        def setup(self):
            pass

    with pytest.raises(ConfigError, match="cannot use HotColdReplay"):
        Unweighted("CartPole-v1", storage="hot_cold")
    with pytest.raises(ConfigError, match="cannot have num_rounds=2"):
        Unweighted("CartPole-v1", num_rounds=2)


@pytest.mark.parametrize("planner", [None, "latent"])
def test_every_fresh_row_gets_a_score_from_its_own_plan(planner):
    scored = {}

    class Noting(HotColdReplay):
        def rescore(self, index, error, plans):
            scored.update(zip(index.tolist(), plans(None), strict=True))
            super().rescore(index, error, plans)

    agent = counting(storage=Noting(), planner=planner, lr=0, normalize_obs=False)
    agent.train(16 * 3)
    assert sorted(scored) == list(range(48))
    wanted = _plans_of(agent.actor, agent.storage, np.arange(48))
    torch.testing.assert_close(torch.stack([scored[i] for i in range(48)]), wanted)
