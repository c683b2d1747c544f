import math
import statistics

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlkit
from rlkit.agent import GRPO, Minibatch
from rlkit.agent.parts.groups import group_advantages
from rlkit.agent.parts.reference import k3
from rlkit.common.errors import ConfigError, EnvError
from tests.agent.helpers import same


class Tally(gym.Env):
    """Shows its start, the step and the last action. It pays each action, and a 1 adds a step."""

    metadata = {"replayable": True}  # noqa: RUF012
    observation_space, action_space = spaces.Box(0, 4, (3,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start, self.t = self.np_random.random(), 0
        return np.array([self.start, 0, 0], np.float32), {}

    def step(self, action):
        self.t += 1
        obs = np.array([self.start, self.t, action], np.float32)
        return obs, float(action), bool(self.t >= 2 + action), False, {}


class Watched(GRPO):
    """Keeps the rows and targets of each update."""

    def _targets(self, lesson, *rest):
        targets = super()._targets(lesson, *rest)
        vars(self).setdefault("_seen", []).append((lesson.rows, targets))
        return targets


def small(env=Tally, cls=GRPO, **options):
    usual = {"num_envs": 2, "num_steps": 5, "group_size": 3, "num_epochs": 2, "hidden": (8,)}
    return cls(env, **usual | {"lr": 1e-2} | options)


def groups_of(agent):
    """Each group that it learned from: for each episode, its rows, its advantages and its log π."""
    for rows, targets in agent._seen:
        episodes = np.split(np.arange(len(rows)), np.flatnonzero(rows.first)[1:])
        for at in range(0, len(episodes), 3):
            yield [
                (rows[e], targets.advantage[e], targets.log_prob[e]) for e in episodes[at : at + 3]
            ]


def test_advantages_are_standardised_within_each_group_and_zero_for_equal_returns():
    returns = np.array([[1.0, 2.0, 3.0], [10.0, 30.0, 20.0], [0.1, 0.1, 0.1], [0, 0, 0]])
    scaled, plain = (group_advantages(returns, scaled=flag) for flag in (True, False))
    assert scaled.tolist() == [[-1, 0, 1], [-1, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert plain.tolist() == [[-1, 0, 1], [-10, 10, 0], [0, 0, 0], [0, 0, 0]]


def test_the_mean_of_k3_under_the_policy_is_its_kl_to_the_reference():
    p, q = torch.tensor([0.7, 0.2, 0.1]), torch.tensor([0.2, 0.3, 0.5])
    estimates = k3(p.log(), q.log())
    assert (estimates >= 0).all()
    assert float(p @ estimates) == pytest.approx(float(p @ (p / q).log()))


@pytest.mark.parametrize(("scaled", "gamma"), [(True, 1.0), (False, 0.5)])
def test_each_step_gets_its_episodes_standing_among_those_from_the_same_start(scaled, gamma):
    agent = small(cls=Watched, normalize_advantage=scaled, gamma=gamma, kl_coef=0)
    agent.train(200)
    starts, steps = set(), len(agent._groups._held or ())
    for group in groups_of(agent):
        (start,) = {float(x) for rows, *_ in group for x in rows.obs[0][:, 0]}
        starts.add(start)
        returns = [sum(float(r) * gamma**t for t, r in enumerate(e[0].reward)) for e in group]
        spread = (statistics.stdev(returns) or 1) if scaled else 1
        for (rows, advantage, log_prob), own in zip(group, returns, strict=True):
            assert rows.terminated[-1]
            assert advantage == pytest.approx((own - statistics.mean(returns)) / spread, abs=1e-6)
            assert (log_prob == rows.extras["log_prob"]).all()
            steps += len(rows)
    assert steps == 200  # though no group fits in a rollout
    assert len(starts) == len(list(groups_of(agent)))


def test_the_loss_is_the_clipped_surrogate_plus_the_penalty(backend):
    agent, losses = small(kl_coef=0.5, clip_range=0.2), []
    agent.optimizer.minimize = lambda loss: losses.append(loss.item()) or 0.0
    log_half = torch.full((3,), math.log(0.5))  # a new policy is uniform at an observation of 0
    ratio, advantage = torch.tensor([1.5, 1.1, 0.5]), torch.tensor([1.0, -2.0, -1.0])
    batch = Minibatch(
        torch.zeros(3, 3), torch.zeros(3, 1), log_half - ratio.log(), advantage, torch.ones(3)
    )
    batch.reference_log_prob = log_half + math.log(1.5)
    agent.update(batch)
    surrogate = (1.2 * 1 + 1.1 * -2 + 0.8 * -1) / 3
    assert losses == pytest.approx([-surrogate + 0.5 * (1.5 - math.log(1.5) - 1)], abs=1e-6)


@pytest.mark.parametrize("planner", [None, "recurrent", "latent"])
def test_the_reference_stays_the_first_policy_and_the_critic_is_not_trained(planner):
    agent = small(cls=Watched, planner=planner, num_steps=20)
    before = agent.state_dict()
    agent.train(120)
    (rows, first), *_, (last_rows, last) = agent._seen
    assert first.reference_log_prob == pytest.approx(rows.extras["log_prob"], abs=1e-5)
    assert last.reference_log_prob != pytest.approx(last_rows.extras["log_prob"], abs=1e-3)
    moved = {name for name, now in agent.state_dict().items() if not now.equal(before[name])}
    assert moved == {name for name in before if name.startswith(("policy.actor.", "planner."))}


def test_the_penalty_holds_the_policy_near_the_reference():
    held, free = (small(kl_coef=kl_coef, num_steps=20) for kl_coef in (20, 0))
    held.train(800)
    assert "reference_kl" not in free.train(800)
    assert free.reference is None
    at_random = 0.5 + 0.5 + 0.5 * 0.5
    assert held.eval(200, deterministic=False).mean_return == pytest.approx(at_random, abs=0.3)
    assert free.eval(200, deterministic=False).mean_return > 2.8


def test_it_learns_cartpole():
    agent = GRPO("CartPole-v1", group_size=4, num_steps=64)
    agent.train(30_000)
    assert agent.eval(5).mean_return > 150  # at random it is 22


@pytest.mark.parametrize(("planner", "num_workers"), [(None, 1), ("latent", 0)])
def test_it_resumes_exactly_within_a_group(planner, num_workers, tmp_path):
    whole = small("CartPole-v1", planner=planner, num_steps=16)
    whole.train(600)
    with small("CartPole-v1", planner=planner, num_steps=16, num_workers=num_workers) as half:
        half.train(230)
        assert half.updates
        assert len(half._groups._held)
        half.save(tmp_path)
    with rlkit.load(tmp_path) as resumed:
        resumed.train(370)
        assert same(whole, resumed)


@pytest.mark.parametrize("steps", [2, 8, 12, 16])
def test_no_group_mixes_two_policies_or_two_starts_after_a_swap_or_a_restart(steps):
    agent = small(cls=Watched)
    agent.train(steps)
    agent._seen = []
    version = agent.set(encoder="mlp").rollouts
    agent.train(40 + steps)
    agent._envs.collector().close()
    agent.train(80)
    groups = list(groups_of(agent))
    assert len(groups) > 8
    for group in groups:
        assert len({float(x) for rows, *_ in group for x in rows.obs[0][:, 0]}) == 1
        assert all(
            rows.terminated[-1] and rows.extras["version"][0] >= version for rows, *_ in group
        )


def test_evaluation_plays_different_starts():
    starts = set()

    class Noted(Tally):
        def step(self, action):
            starts.add(self.start)
            return super().step(action)

    small(Noted).eval(6)
    assert len(starts) == 6


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"vf_coef": 1}, "trains no critic"),
        ({"gae_lambda": 0.9}, "whole returns"),
        ({"normalize_reward": True}, "within their group"),
        ({"max_lag": 2}, "no replay"),
        ({"group_size": 1}, "at least 2"),
        ({"scheduler": "fifo"}, "needs a critic"),
        ({"storage": "uniform"}, "RolloutStorage"),
        ({"policy": "decoupled_actor_critic"}, "trains no critic"),
        pytest.param(
            {"wrappers": "NormalizeObservation"},
            "normalize_obs=True",
            marks=pytest.mark.filterwarnings("ignore::rlkit.RlkitWarning"),
        ),
    ],
    ids=str,
)
def test_what_cannot_take_effect_is_refused(options, reason):
    with pytest.raises(ConfigError, match=reason):
        small(**options)


def test_it_has_no_value():
    with pytest.raises(ConfigError, match="trains no critic"):
        small().value(np.zeros(3, np.float32))


def test_envs_whose_starts_cannot_repeat_are_refused():
    class Drifting(Tally):
        resets = 0

        def reset(self, *, seed=None, options=None):
            self.resets += 1
            return super().reset(seed=seed + self.resets)

    class Lives(Tally):
        metadata = {"episodic_life_in_training": True}  # noqa: RUF012

    with pytest.raises(ConfigError, match="vector env"):
        small(gym.make_vec("CartPole-v1", 2))
    with pytest.raises(EnvError, match="same seed gave another first observation"):
        small(Drifting).train(20)
    with pytest.raises(ConfigError, match="episodic_life"):
        small(Lives).train(20)
